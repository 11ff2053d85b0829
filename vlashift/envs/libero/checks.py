"""Says, with its line, what LIBERO could not build, place or judge in a task file.

Given such a file, LIBERO itself raises a `KeyError`, waits in a debugger, or leaves an object under the table.
"""

from collections.abc import Mapping

from vlashift.envs.libero.inventory import ARENAS, KindFacts
from vlashift.envs.libero.problem import Predicate, Problem, unknown
from vlashift.envs.libero.syntax import Mistake

INIT_PREDICATES = {"on": "On", "in": "In", "open": "Open", "close": "Close", "turnon": "TurnOn", "turnoff": "TurnOff"}
"""The predicates that can set up a scene, each with its usual spelling."""
GOAL_PREDICATES = INIT_PREDICATES | {"up": "Up"}
"""All of LIBERO's predicates that depend on the scene. Its True, False and PrintJointState do not."""
PLACEMENTS = ("on", "in")

RESERVED_NAMES = ("hand", "backdrop", "white_area", "marker", "countertop", "main_table", "coffee_table", "floor")
RESERVED_PREFIXES = ("extra_", "robot0", "gripper0", "mount0")


def check_problem(problem: Problem, kinds: Mapping[str, KindFacts]) -> None:
    """Raise a `Mistake` for the first thing in a task file that cannot work.

    Args:
        problem: What the file says.
        kinds: The kinds of object that it may use.
    """
    if problem.name not in ARENAS:
        scenes = ", ".join(name.removeprefix("libero_").removesuffix("_manipulation") for name in ARENAS)
        choices = f"write LIBERO_SCENE_Manipulation, where SCENE is one of {scenes}"
        raise Mistake(problem.line, f"unknown problem {problem.name!r}, for which LIBERO has no scene; {choices}")
    checker = _Checker(problem, kinds)
    checker.check_declarations()
    checker.check_ranges()
    checker.check_init()
    checker.check_goal()


class _Checker:
    """The checks of one task file, whose scene is known."""

    def __init__(self, problem: Problem, kinds: Mapping[str, KindFacts]) -> None:
        self.problem = problem
        self.kinds = kinds
        self.arena = ARENAS[problem.name]
        self.regions = problem.regions
        self.objects = {name: entry for name, entry in problem.declared.items() if name != self.arena.surface}

    def check_declarations(self) -> None:
        """Check that the table is declared as the scene names it, and that every other object has a model."""
        surface = self.arena.surface
        wanted = f"{self.problem.name} needs `{surface} - {self.arena.surface_kind}` in :fixtures"
        declared = self.problem.declared.get(surface)
        if declared is None or not declared.is_fixture or declared.kind != self.arena.surface_kind:
            tables = [entry for entry in self.problem.declared.values() if entry.kind.endswith(("table", "floor"))]
            raise Mistake((declared or next(iter(tables), self.problem)).line, wanted)
        for name, entry in self.objects.items():
            if entry.kind not in self.kinds:
                raise self._lacks_model(entry.kind, "fixture" if entry.is_fixture else "object", entry.line)
            facts = self.kinds[entry.kind]
            if entry.is_fixture and not facts.can_be_fixture:
                raise Mistake(entry.line, f"LIBERO's {entry.kind} is always movable; list {name} in :objects")
            if not entry.is_fixture and not facts.can_be_object:
                raise Mistake(entry.line, f"LIBERO's {entry.kind} cannot move; list {name} in :fixtures")
            # LIBERO takes any region whose name holds the table's for a part of the table.
            if name in RESERVED_NAMES or name.startswith(RESERVED_PREFIXES) or surface in name or name in self.regions:
                raise Mistake(entry.line, f"the name {name} clashes with another part of the scene; choose another")

    def _lacks_model(self, kind: str, role: str, line: int) -> Mistake:
        """Make the error for a kind that has no model, which also names any others that the file lacks."""
        others = sorted({entry.kind for entry in self.objects.values()} - {kind, *self.kinds})
        advice = f"for one of your own, put {kind}.xml beside this file or call vlashift.register_object"
        if others:
            advice += f"; also unknown: {', '.join(others)}"
        return unknown(line, f"kind of {role}", kind, self.kinds, advice)

    def check_ranges(self) -> None:
        """Check the regions of the table. LIBERO's own files declare regions of absent objects, so those may stay."""
        for name, region in self.regions.items():
            if region.target != self.arena.surface:
                if self.arena.surface in name:
                    raise Mistake(region.line, f"the name {name} holds the table's, but its target is {region.target}")
                continue
            if not region.ranges:
                raise Mistake(region.line, f"{name} is a region of the table, and so needs (:ranges ...)")
            if any(x_min > x_max or y_min > y_max for x_min, y_min, x_max, y_max in region.ranges):
                raise Mistake(region.line, f"a range of {name} is backwards; write (x_min y_min x_max y_max)")

    def check_init(self) -> None:
        """Check that every object is placed once, on something that LIBERO has placed by then."""
        for predicate in self.problem.init:
            self._check_predicate(predicate, INIT_PREDICATES, ":init")
        placements = [predicate for predicate in self.problem.init if predicate.name in PLACEMENTS]
        lines: dict[str, int] = {}
        for predicate in placements:
            name = predicate.arguments[0]
            if name in lines:
                raise Mistake(predicate.line, f"{name} is already placed at line {lines[name]}")
            lines[name] = predicate.line
        for name, entry in self.objects.items():
            if name not in lines:
                raise Mistake(entry.line, f"{name} is never placed; add (On {name} REGION) to :init")
        placed: dict[str, tuple[str, str]] = {}
        for predicate in sorted(placements, key=self._placing_round):
            self._check_placement(predicate, placed)
            placed[predicate.arguments[0]] = (predicate.name, predicate.arguments[1])

    def _placing_round(self, predicate: Predicate) -> int:
        """Return when LIBERO places an object: first on the table, then on regions, in regions, and on objects."""
        target = predicate.arguments[1]
        if target not in self.regions:
            return 3
        if self.regions[target].target == self.arena.surface:
            return 0
        return 1 if predicate.name == "on" else 2

    def _check_placement(self, predicate: Predicate, placed: Mapping[str, tuple[str, str]]) -> None:
        """Check one placement, given the relation and target of each that LIBERO makes before it."""
        name, target = predicate.arguments
        line = predicate.line
        support = self._owner(target)
        if support == self.arena.surface:
            if predicate.name == "in":
                raise Mistake(line, f"an object starts On a region of the table, not In it; write (On {name} {target})")
            self._check_over_surface(name, target)
            return
        if self.objects[name].is_fixture:
            raise Mistake(line, f"{name} is a fixture, and so must start On a region of {self.arena.surface}")
        if target == support and self.objects[support].is_fixture:
            raise Mistake(line, f"LIBERO cannot start {name} on the fixture {target}; {self._regions_of(target)}")
        if support not in placed:
            raise Mistake(line, f"LIBERO cannot place {name} here, since it would not yet have placed {support}")
        # LIBERO aims both at the very middle.
        if (predicate.name == "in" or target == support) and (predicate.name, target) in placed.values():
            raise Mistake(line, f"{name} cannot be placed, since another object starts {predicate.name} {target}")

    def _check_over_surface(self, name: str, target: str) -> None:
        """Check that no rectangle of a region lies wholly beyond the table's edge."""
        region = self.regions[target]
        left, back, right, front = self.arena.extent
        for x_min, y_min, x_max, y_max in region.ranges:
            if x_min > right or x_max < left or y_min > front or y_max < back:
                span = f"x runs from {left} to {right} and y from {back} to {front}"
                raise Mistake(region.line, f"{name} cannot be placed, since {target} is off the table, where {span}")

    def check_goal(self) -> None:
        """Check that LIBERO can judge each predicate of the goal."""
        for predicate in self.problem.goal:
            self._check_predicate(predicate, GOAL_PREDICATES, ":goal")
            name = predicate.arguments[0]
            if predicate.name == "up" and self.objects[name].is_fixture:
                raise Mistake(predicate.line, f"{name} is a fixture, and so can never be lifted")

    def _check_predicate(self, predicate: Predicate, supported: Mapping[str, str], section: str) -> None:
        """Check a predicate's name, and that it applies to what it names."""
        line = predicate.line
        if predicate.name not in supported:
            choices = ", ".join(supported.values())
            raise Mistake(
                line, f"the predicate {predicate.name!r} is not supported in {section}; choose from {choices}"
            )
        spelling = supported[predicate.name]
        count = 2 if predicate.name in PLACEMENTS else 1
        if len(predicate.arguments) != count:
            raise Mistake(line, f"{spelling} takes {count} name{'s' * (count - 1)}, not {len(predicate.arguments)}")
        for name in predicate.arguments:
            self._check_name(name, line)
        subject = predicate.arguments[0]
        target = predicate.arguments[-1]
        if predicate.name not in (*PLACEMENTS, "up"):
            self._check_joint(subject, predicate)
        elif subject not in self.objects:
            raise Mistake(line, f"{spelling} takes an object first, and {subject} is a region")
        elif count == 2 and self._owner(target) == subject:
            raise Mistake(line, f"{subject} cannot be {predicate.name} itself")
        elif predicate.name == "in" and target in self.objects:
            raise Mistake(line, f"In takes a region, and {target} is an object; use On, or {self._regions_of(target)}")

    def _check_name(self, name: str, line: int) -> None:
        """Check that a name is that of an object, or of a region that the scene will have."""
        if name in self.objects:
            return
        if name == self.arena.surface:
            raise Mistake(line, f"a predicate cannot name the whole of {name}; name one of its regions")
        if name not in self.regions:
            for owner, entry in self.objects.items():
                part = name.removeprefix(f"{owner}_")
                if part != name and part in self.kinds[entry.kind].regions:
                    raise Mistake(line, f"{name} is not declared; add ({part} (:target {owner})) to :regions")
            raise unknown(line, "object or region", name, [*self.objects, *self.regions])
        region = self.regions[name]
        if region.target not in self.problem.declared:
            raise unknown(region.line, f"target of the region {region.part},", region.target, self.problem.declared)
        if region.target in self.objects:
            kind = self.objects[region.target].kind
            if region.part not in self.kinds[kind].regions:
                raise unknown(region.line, f"region of a {kind},", region.part, self.kinds[kind].regions)

    def _check_joint(self, name: str, predicate: Predicate) -> None:
        """Check that a fixture, or a drawer of one, can be opened or turned as a predicate asks."""
        owner = self._owner(name)
        entry = self.problem.declared[owner]
        facts = self.kinds.get(entry.kind, KindFacts())
        spelling = GOAL_PREDICATES[predicate.name]
        if predicate.name not in facts.predicates:
            able = ", ".join(kind for kind, other in self.kinds.items() if predicate.name in other.predicates)
            raise Mistake(predicate.line, f"{spelling} does not apply to a {entry.kind}; it applies to {able}")
        if not entry.is_fixture:
            raise Mistake(predicate.line, f"{spelling} applies to fixtures; list {owner} in :fixtures")
        if name != owner and self.regions[name].part not in facts.drawers:
            choices = ", ".join([owner, *(f"{owner}_{drawer}" for drawer in facts.drawers)])
            raise Mistake(predicate.line, f"{name} has no joint for {spelling}; choose from {choices}")

    def _owner(self, name: str) -> str:
        """Return the object or table that a region belongs to. An object is its own owner."""
        return self.regions[name].target if name in self.regions else name

    def _regions_of(self, name: str) -> str:
        """Return the end of an error, which offers an object's regions."""
        regions = [f"{name}_{part}" for part in self.kinds[self.objects[name].kind].regions]
        return f"name one of its regions: {', '.join(regions)}" if regions else "name something that has a region"
