from vlashift.core.replies import Reply
from vlashift.core.scene import HAND, Scene
from vlashift.core.task import Goal
from vlashift.language.reader import read_instruction
from vlashift.language.scene_description import SceneDescription

LET_GO = 0.03
NEARLY = 0.02


class StepTracker:
    """Privileged: which step of the scene's instruction is under way."""

    def __init__(self, scene: Scene) -> None:
        self._scene, steps = scene, read_instruction(scene.instruction, SceneDescription.of(scene))
        self._left = [
            Goal(it.skill, it.object, it.target, "in" if it.relation == "in" else "on")
            for it in (() if isinstance(steps, Reply) else steps)
        ] or list(scene.goals)

    @property
    def goal(self) -> Goal:
        return self._left[0]

    @property
    def handled(self) -> str:
        """The object, drawer or knob."""
        return self.goal.object if self.goal.skill in ("put", "push", "lift") else self._scene.moving_part(self.goal)

    @property
    def roles(self) -> tuple[str, str]:
        return self.handled, self.goal.target or self.handled

    def index_among(self, count: int) -> int:
        """Counted from the end, because a plan from pixels also opens a drawer that is open already."""
        scene, handled = self._scene, self.handled
        if len(self._left) > 1 and scene.box(handled).distance(scene.position(HAND)) > LET_GO:
            is_done = scene.holds(self.goal) if handled == self.goal.object else scene.travel_left(self.goal) < NEARLY
            self._left = self._left[1:] if is_done else self._left
        return max(count - len(self._left), 0)
