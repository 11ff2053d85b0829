"""The guard's judgement outside the shipped grounder's scene, on the simulator's own masks."""

from dataclasses import replace

from vlashift import registry
from vlashift.core.replies import Clarify, Refuse
from vlashift.perception.grounders.oracle import OracleGrounder, true_relief
from vlashift.perception.verification import Verifier


class KnowsItsScene(OracleGrounder):
    """It gives heights, and names the scene that it was trained on, as a grounder of `vlashift train` does."""

    def __init__(self, scene):
        super().__init__(scene)
        self.scenes = [frozenset(each.kind for each in scene.things.values()), frozenset(["ketchup", "basket"])]

    def find(self, image=None, phrases=()):
        return replace(super().find(), relief=true_relief(self._scene, self._scene.workspace.low[2]))


def test_it_tells_like_objects_apart_and_what_was_taken_from_what_never_belonged():
    with registry.make("libero_spatial/7", renderer="fast", cameras=["front"]) as env:
        obs, _ = env.reset(seed=0)
        scene = env.unwrapped.scene
        grounder = KnowsItsScene(scene)

        def answer(instruction):
            return Verifier(grounder, [obs["instruction"]]).objection(obs["image"], instruction, 0)

        assert answer(obs["instruction"]) is None
        assert isinstance(answer("put the ketchup on the plate"), Clarify)
        scene.remove("plate_1")
        scene.show(scene.state(), {})
        reply = answer(obs["instruction"])
        assert isinstance(reply, Refuse) and "no plate" in reply.text
