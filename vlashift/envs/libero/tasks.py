"""Describes LIBERO's own tasks, and the user's task files, as `Task`s."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from vlashift.core.objects import OwnObject, read_object, registered_objects
from vlashift.core.task import Goal, SceneObject, Skill, Task
from vlashift.envs.libero.checks import check_problem
from vlashift.envs.libero.inventory import ARENAS, SPARE_KINDS, STOCK_KINDS, KindFacts
from vlashift.envs.libero.problem import Problem, read_problem
from vlashift.envs.libero.start_states import find_start_states, read_start_states
from vlashift.envs.libero.stock import STEP_LIMITS, bddl_file, import_envs, suites
from vlashift.envs.libero.syntax import Mistake
from vlashift.envs.mujoco.arms import ROBOSUITE_NAMES
from vlashift.envs.mujoco.simulator import PANDA_JOINTS
from vlashift.envs.mujoco.stock import stock_arguments
from vlashift.envs.object_models import convert_object
from vlashift.language.vocabulary import find_mentions, kinds_of, name_kind, usual_noun, words_of

UNARY_SKILLS: dict[str, Skill] = {
    "open": "open",
    "close": "close",
    "turnon": "turn_on",
    "turnoff": "turn_off",
    "up": "lift",
}
"""Our skill for each of LIBERO's predicates that has no target."""
SCENE_PREFIX = re.compile(r"^[A-Z_]+SCENE\d+_")
"""Matches the start of a task's name that names its scene, such as `KITCHEN_SCENE3_`."""
STEPS_FOR_ONE_GOAL = 400
STEPS_FOR_EACH_FURTHER_GOAL = 200
"""A task file's step limit is that of `libero_90`, and this much more for each goal after the first."""
FREE_JOINT_STATE_SIZE = 13
"""A free object has seven positions and six velocities."""


@dataclass(frozen=True, kw_only=True)
class LiberoTask(Task):
    """A task with the content of its files, so that an edit or another machine cannot change what it builds.

    Attributes:
        problem: What its task file says.
        stored_states: Its start states, one in each row.
        own_objects: The model of each of its kinds that LIBERO lacks.
    """

    problem: Problem = field(repr=False, compare=False)
    stored_states: np.ndarray = field(repr=False, compare=False)
    own_objects: Mapping[str, OwnObject] = field(default_factory=dict, repr=False, compare=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.name_own_objects()

    def name_own_objects(self) -> None:
        """Give this process's vocabulary the names of the task's own objects."""
        for kind, own_object in self.own_objects.items():
            name_kind(kind, own_object.names)


def instruction_of(task_id: str) -> str:
    """Return the wording that published policies were given for one of LIBERO's own tasks.

    It comes from the name of the task's file. The text inside the file often differs.
    """
    name = task_id.split("/")[1]
    return SCENE_PREFIX.sub("", name).replace("_", " ")


@cache
def load_task(task_id: str) -> LiberoTask:
    """Describe one of LIBERO's own tasks."""
    problem = _stock_problem(task_id)
    instruction = instruction_of(task_id)
    suite = task_id.split("/")[0]
    return LiberoTask(
        id=task_id,
        max_steps=STEP_LIMITS[suite],
        short_id=f"{suite}/{suites()[suite].index(task_id)}",
        other_instructions=tuple(sorted(_instructions_in_same_scene(task_id) - {instruction})),
        **_describe(bddl_file(task_id), problem, instruction, STOCK_KINDS),
    )


def load_task_file(path: Path) -> LiberoTask:
    """Read and check a user's task file, with its start states and its own objects. Nothing of it is cached.

    Raises:
        UsageError: One of those files is wrong. The message says where, and why.
    """
    problem = read_problem(path)
    own_objects = dict(_find_own_objects(problem, path.parent))
    kinds = STOCK_KINDS | {kind: KindFacts(convert_object(model).regions) for kind, model in own_objects.items()}
    for kind, own_object in own_objects.items():
        name_kind(kind, own_object.names)
    try:
        check_problem(problem, kinds | dict.fromkeys(registered_objects().keys() - kinds.keys(), KindFacts()))
    except Mistake as mistake:
        raise mistake.located(path) from None
    fields = _describe(path, problem, problem.language, kinds)
    digest = hashlib.sha256(problem.text.encode() + fields["stored_states"].tobytes())
    for own_object in own_objects.values():
        digest.update(own_object.digest.encode())
    return LiberoTask(
        id=str(path),
        max_steps=STEPS_FOR_ONE_GOAL + STEPS_FOR_EACH_FURTHER_GOAL * (len(fields["goals"]) - 1),
        other_instructions=_other_instructions(_goals_as_nouns(problem), frozenset(kinds_of(fields["things"]))),
        digest=digest.hexdigest(),
        own_objects=own_objects,
        **fields,
    )


def load_start_states(task_id: str) -> np.ndarray:
    """Return the stored start states of one of LIBERO's own tasks. Each row holds the time, then qpos, then qvel."""
    return load_task(task_id).stored_states


def env_args(task: LiberoTask, robot: str) -> dict[str, Any]:
    """Describe how to build the task's stock environment, as LIBERO's demonstration files do.

    Args:
        task: The task.
        robot: The arm's name in lower case, such as `panda`.
    """
    file = task.id if task.digest else f"libero/libero/bddl_files/{task.id}.bddl"
    return {
        "env_name": import_envs().TASK_MAPPING[task.problem.name].__name__,
        "problem_name": task.problem.name,
        "bddl_file": file,
        "env_kwargs": stock_arguments(ROBOSUITE_NAMES[robot]) | {"bddl_file_name": file},
    }


@cache
def _stock_problem(task_id: str) -> Problem:
    """Read the file of one of LIBERO's own tasks."""
    return read_problem(bddl_file(task_id))


def _find_own_objects(problem: Problem, folder: Path) -> Iterator[tuple[str, OwnObject]]:
    """Yield each kind that LIBERO lacks with its model, which is registered or else lies near the task file."""
    for kind in dict.fromkeys(entry.kind for entry in problem.declared.values() if entry.kind not in STOCK_KINDS):
        places = [parent / name for parent in (folder, folder / "objects") for name in (kind, f"{kind}/{kind}")]
        files = [path for place in places if (path := Path(f"{place}.xml")).is_file()]
        if kind in registered_objects():
            yield kind, registered_objects()[kind]
        elif files and all(kind != arena.surface_kind for arena in ARENAS.values()):
            yield kind, read_object(files[0])


def _describe(path: Path, problem: Problem, instruction: str, kinds: Mapping[str, KindFacts]) -> dict[str, Any]:
    """Return the fields of a task that follow from its file, and from the start states that belong to that file."""
    objects = {
        name: SceneObject(kind, movable=not is_fixture)
        for is_fixture in (False, True)
        for kind, names in problem.names_by_kind(is_fixture).items()
        for name in names
        if kind in kinds
    }
    # A file may declare regions that no model has.
    owners = {
        name: region.target
        for name, region in problem.regions.items()
        if region.target in objects and region.part in kinds[objects[region.target].kind].regions
    }
    areas = [name for name, region in problem.regions.items() if region.target == ARENAS[problem.name].surface]
    goals = _read_goals(problem, instruction, areas)
    states = _read_states(path, objects, kinds)
    return {
        "instruction": instruction,
        "goals": goals,
        "things": objects,
        "start_states": len(states),
        "owners": owners,
        "places": {name: _read_places(name, entry.kind, owners, areas) for name, entry in objects.items()},
        "spare_kinds": SPARE_KINDS,
        # A goal may ask that a fixture stays where it is.
        "anchored": tuple(goal.object for goal in goals if goal.target and not objects[goal.object].movable),
        "problem": problem,
        "stored_states": states,
    }


def _read_states(path: Path, objects: Mapping[str, SceneObject], kinds: Mapping[str, KindFacts]) -> np.ndarray:
    """Return the start states that belong to a task file, which may be none."""
    size = 1 + 2 * PANDA_JOINTS
    for scene_object in objects.values():
        size += 2 * kinds[scene_object.kind].joints + FREE_JOINT_STATE_SIZE * scene_object.movable
    file = find_start_states(path)
    return read_start_states(file, size) if file else np.empty((0, size))


def _read_goals(problem: Problem, instruction: str, areas: list[str]) -> tuple[Goal, ...]:
    """Turn the goal's predicates into goals, each once."""
    goals = []
    for predicate in problem.goal:
        if predicate.name in UNARY_SKILLS:
            goals.append(Goal(UNARY_SKILLS[predicate.name], predicate.arguments[0]))
            continue
        name, target = predicate.arguments
        is_push = target in areas and _asks_for_push(instruction, problem.declared[name].kind, len(problem.goal))
        goals.append(Goal("push" if is_push else "put", name, target, "in" if predicate.name == "in" else "on"))
    return tuple(dict.fromkeys(goals))


def _asks_for_push(instruction: str, kind: str, goal_count: int) -> bool:
    """Say whether an object is to be pushed. Pushing and putting have the same predicate, so only words can tell."""
    clauses = re.split(r"[,.]|\b(?:and|then)\b", instruction.lower())
    pushes = [clause for clause in clauses if re.search(r"\b(?:push|slide|shove|nudge)\b", clause)]
    return any(goal_count == 1 or noun in clause for clause in pushes for noun in words_of(kind).nouns)


def _read_places(name: str, kind: str, owners: Mapping[str, str], areas: list[str]) -> dict[str, str]:
    """Map words such as "in" or "left of" to the regions of one object. Only a region's name tells what it is."""
    prepositions = {"top_side": "top of", "cook": "on", "contain": "in", "heating": "in", "inside": "in"}
    if kind.endswith(("rack", "shelf")) or kind not in STOCK_KINDS:
        prepositions |= {"top": "on", "bottom": "under"}
    places = {}
    for area in areas:
        beside = re.fullmatch(r".*(?:table|floor)_(?P<kind>.+)_(?P<side>left|right|front)_region", area)
        if beside and kind.endswith(beside["kind"]):
            places[f"{beside['side']} of"] = area
    for region, owner in owners.items():
        if owner == name:
            part = region.removeprefix(f"{name}_").removesuffix("_region").removesuffix("_contain")
            places[prepositions.get(part, part)] = region
    return places


def _scene_name(task_id: str) -> str:
    """Return the scene that a task's name starts with, or the task's suite if it names none."""
    suite, name = task_id.split("/")
    prefix = SCENE_PREFIX.match(name)
    return prefix[0] if prefix else suite


def _instructions_in_same_scene(task_id: str) -> set[str]:
    """Return the instructions of all tasks, in any suite, that share a task's scene."""
    scene = _scene_name(task_id)
    return {instruction_of(other) for suite in suites().values() for other in suite if _scene_name(other) == scene}


@lru_cache(maxsize=256)
def _other_instructions(goals: frozenset[tuple[str, ...]], kinds: frozenset[str]) -> tuple[str, ...]:
    """Return LIBERO's instructions that share no goal with a file's. If some name only its kinds, return just those."""
    others = [instruction for instruction, theirs in _stock_goals().items() if theirs.isdisjoint(goals)]
    fitting = [
        instruction
        for instruction in others
        if all(any(map(mention.fits, kinds)) for mention in find_mentions(instruction))
    ]
    return tuple(sorted(fitting or others))


@cache
def _stock_goals() -> dict[str, set[tuple[str, ...]]]:
    """Return the goals that each of LIBERO's own instructions stands for, in any of its scenes."""
    goals: dict[str, set[tuple[str, ...]]] = {}
    for task_id in chain(*suites().values()):
        goals.setdefault(instruction_of(task_id), set()).update(_goals_as_nouns(_stock_problem(task_id)))
    return goals


def _goals_as_nouns(problem: Problem) -> frozenset[tuple[str, ...]]:
    """Return the nouns that each predicate of the goal is about. A region counts as its owner."""
    nouns = {name: usual_noun(entry.kind) for name, entry in problem.declared.items()}
    nouns[ARENAS[problem.name].surface] = "table"
    nouns |= {name: nouns.get(region.target, "") for name, region in problem.regions.items()}
    return frozenset(tuple(nouns[name] for name in predicate.arguments) for predicate in problem.goal)
