"""LIBERO's tasks and simulator. No other module imports LIBERO, so each of its quirks stays here, with the reason.

A `resolve_task_id` in this module is always a full id, such as `libero_goal/put_the_bowl_on_the_plate`.
"""

import codecs
import hashlib
import os
import pickle
import re
import runpy
import sys
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import yaml

from vlashift.core.box import Box
from vlashift.core.cache import atomic_write, cache_folder
from vlashift.core.errors import SimulationError
from vlashift.core.scene import Build
from vlashift.core.task import Goal, SceneObject, Skill, Task
from vlashift.envs.mujoco.arms import ROBOSUITE_NAMES
from vlashift.envs.mujoco.joint_servo import JointServo
from vlashift.envs.mujoco.simulator import Simulator
from vlashift.envs.mujoco.stock import import_robosuite, stock_arguments
from vlashift.envs.upstream import package_folder, temporary_environ

STEP_LIMITS = {"libero_spatial": 220, "libero_object": 280, "libero_goal": 300, "libero_10": 520, "libero_90": 400}
"""The step limit of each suite in OpenVLA's and openpi's evaluations."""
START_STATES_PER_TASK = 50
PANDA_JOINTS = 9
"""The Panda has seven joints in its arm and two in its fingers."""
FREE_JOINT_QPOS_SIZE = 7
PLACEMENT_ATTEMPTS = 10
SPARE_KINDS = (
    "ketchup", "milk", "orange_juice", "alphabet_soup", "tomato_sauce", "bbq_sauce", "butter", "chocolate_pudding",
    "cookies", "cream_cheese", "salad_dressing", "macaroni_and_cheese", "popcorn",
)  # fmt: skip
"""The kinds of object that a shift may add to a scene."""
JOINT_SKILLS: dict[str, Skill] = {"open": "open", "close": "close", "turnon": "turn_on", "turnoff": "turn_off"}
"""Our skill for each of LIBERO's predicates that is about a drawer, door or knob."""
SCENE_PREFIX = re.compile(r"^[A-Z_]+SCENE\d+_")
"""Matches the start of a task's name that names its scene, such as `KITCHEN_SCENE3_`."""


@cache
def _libero_folder() -> Path:
    """Return the installed LIBERO's folder of task files and start states."""
    return package_folder("libero") / "libero"


@cache
def _import_envs() -> Any:
    """Return the module `libero.libero.envs`."""
    import_robosuite()
    # Unless it finds a config file, the import prompts on the terminal and writes one to ~/.libero.
    config_folder = Path(os.environ.get("LIBERO_CONFIG_PATH", "~/.libero")).expanduser()
    if not (config_folder / "config.yaml").exists():
        config_folder = _write_config()
    with temporary_environ("LIBERO_CONFIG_PATH", str(config_folder)):
        import libero.libero.envs
    return libero.libero.envs


def _write_config() -> Path:
    """Write a `config.yaml` for this installation of LIBERO into our cache, and return its folder."""
    installation = hashlib.sha256(bytes(_libero_folder())).hexdigest()[:16]
    config_folder = cache_folder(f"libero-config/{installation}")
    subfolders = {
        "benchmark_root": "",
        "bddl_files": "bddl_files",
        "init_states": "init_files",
        "datasets": "../datasets",
        "assets": "assets",
    }
    config = {key: str(_libero_folder() / subfolder) for key, subfolder in subfolders.items()}
    with atomic_write(config_folder / "config.yaml") as scratch:
        scratch.write_text(yaml.safe_dump(config))
    return config_folder


def use_assets(folder: Path) -> None:
    """Make LIBERO load its meshes and textures from a folder. It ignores the `assets` key of its own config."""
    _import_envs()
    vars(sys.modules["libero.libero"])["_assets_path_cache"] = str(folder)


@cache
def suites() -> dict[str, list[str]]:
    """Return the ids of each suite's tasks, in the order of LIBERO's task map."""
    # The map is run as a file, because importing `libero.libero.benchmark` loads torch.
    task_map = runpy.run_path(str(_libero_folder() / "benchmark" / "libero_suite_task_map.py"))["libero_task_map"]
    return {suite: [f"{suite}/{name}" for name in task_map[suite]] for suite in STEP_LIMITS}


def instruction_of(task_id: str) -> str:
    """Return the wording that published policies were given.

    It comes from the name of the task's file. The text inside the file often differs.
    """
    name = task_id.split("/")[1]
    return SCENE_PREFIX.sub("", name).replace("_", " ")


@cache
def load_task(task_id: str) -> Task:
    """Read a task's objects, goals and regions from its BDDL file."""
    problem = _parse_bddl(task_id)
    regions = problem["regions"]
    instruction = instruction_of(task_id)
    suite = task_id.split("/")[0]
    objects = _read_objects(problem)
    return Task(
        id=task_id,
        instruction=instruction,
        goals=_read_goals(problem, instruction),
        things=objects,
        max_steps=STEP_LIMITS[suite],
        short_id=f"{suite}/{suites()[suite].index(task_id)}",
        start_states=START_STATES_PER_TASK,
        owners={name: region["target"] for name, region in regions.items() if region["target"] in objects},
        places={name: _read_places(name, scene_object.kind, regions) for name, scene_object in objects.items()},
        other_instructions=tuple(sorted(_instructions_in_same_scene(task_id) - {instruction})),
        spare_kinds=SPARE_KINDS,
    )


def _bddl_file(task_id: str) -> str:
    """Return the path of the BDDL file that defines a task."""
    return str(_libero_folder() / "bddl_files" / f"{task_id}.bddl")


def _parse_bddl(task_id: str) -> dict[str, Any]:
    """Parse a task's BDDL file with LIBERO's own parser."""
    return _import_envs().bddl_utils.robosuite_parse_problem(_bddl_file(task_id))


def _read_objects(problem: dict[str, Any]) -> dict[str, SceneObject]:
    """Return the movable objects and the furniture by name, leaving out the table or floor."""
    objects = {name: SceneObject(kind) for kind, names in problem["objects"].items() for name in names}
    for kind, names in problem["fixtures"].items():
        if not kind.endswith(("table", "floor")):
            objects |= {name: SceneObject(kind, movable=False) for name in names}
    return objects


def _read_goals(problem: dict[str, Any], instruction: str) -> tuple[Goal, ...]:
    """Turn the predicates of a parsed BDDL problem into goals. Only the instruction tells a push from a put."""
    # Pushing and putting have the same predicates, so only the instruction tells them apart.
    move_skill: Skill = "push" if instruction.startswith("push") else "put"
    goals = []
    for predicate, *names in problem["goal_state"]:
        if predicate in JOINT_SKILLS:
            goals.append(Goal(JOINT_SKILLS[predicate], names[0]))
        else:
            goals.append(Goal(move_skill, names[0], names[1], predicate))
    return tuple(goals)


def _read_places(name: str, kind: str, regions: dict[str, Any]) -> dict[str, str]:
    """Map words such as "in" or "left of" to the regions of one object. Only a region's name tells what it is."""
    prepositions = {"top_side": "top of", "cook": "on", "contain": "in", "heating": "in"}
    if kind.endswith(("rack", "shelf")):
        prepositions |= {"top": "on", "bottom": "under"}
    places = {}
    for region, details in regions.items():
        if details["target"] == name:
            part = region.removeprefix(f"{name}_").removesuffix("_region").removesuffix("_contain")
            places[prepositions.get(part, part)] = region
            continue
        beside = re.fullmatch(r".*table_(?P<kind>.+)_(?P<side>left|right|front)_region", region)
        if beside and kind.endswith(beside["kind"]):
            places[f"{beside['side']} of"] = region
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


class _ArrayUnpickler(pickle.Unpickler):
    """An unpickler that builds a NumPy array and refuses anything else."""

    def find_class(self, module: str, name: str) -> Any:
        """Return one of the few globals that a pickled array needs."""
        allowed = {
            ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("_codecs", "encode"): codecs.encode,
        }
        if (module, name) not in allowed:
            raise SimulationError(f"a start-state file asks for {module}.{name}, so it is not LIBERO's own")
        return allowed[module, name]


def load_start_states(task_id: str) -> np.ndarray:
    """Load a task's stored start states. Each row holds the time, then qpos, then qvel."""
    # The file is in torch's format, a zip around a pickle, and is read here without torch.
    with ZipFile(_libero_folder() / "init_files" / f"{task_id}.pruned_init") as archive:
        (pickle_name,) = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        return np.asarray(_ArrayUnpickler(archive.open(pickle_name)).load())


def make_stock_env(task_id: str, assets: Path, image_size: int | None) -> Any:
    """Build LIBERO's own environment, untouched, to measure and compare against.

    Args:
        task_id: The task's full id.
        assets: The folder of LIBERO's meshes and textures.
        image_size: The side of each camera's frame in pixels, or None for no cameras.
    """
    use_assets(assets)
    if image_size:
        camera_options = {"camera_heights": image_size, "camera_widths": image_size}
    else:
        camera_options = {"use_camera_obs": False, "has_offscreen_renderer": False}
    return _import_envs().env_wrapper.ControlEnv(_bddl_file(task_id), **camera_options)


def env_args(task_id: str, robot: str) -> dict[str, Any]:
    """Describe how to build the task's stock environment, as LIBERO's demonstration files do.

    Args:
        task_id: The task's full id.
        robot: The arm's name in lower case, such as `panda`.
    """
    problem_name = _parse_bddl(task_id)["problem_name"]
    bddl_file = f"libero/libero/bddl_files/{task_id}.bddl"
    return {
        "env_name": _import_envs().TASK_MAPPING[problem_name].__name__,
        "problem_name": problem_name,
        "bddl_file": bddl_file,
        "env_kwargs": stock_arguments(ROBOSUITE_NAMES[robot]) | {"bddl_file_name": bddl_file},
    }


@cache
def _register_arm(name: str) -> None:
    """Define `Mounted<name>` and `OnTheGround<name>`, which LIBERO looks up but defines for the Panda alone."""
    robosuite = import_robosuite()
    arm_class = getattr(robosuite.models.robots, name)
    for prefix in ("Mounted", "OnTheGround"):
        panda_class = getattr(_import_envs().robots, f"{prefix}Panda")
        placement = {key: vars(panda_class)[key] for key in ("default_mount", "base_xpos_offset")}
        # robosuite's metaclass registers each subclass under its name.
        metaclass = type(arm_class)
        metaclass(prefix + name, (arm_class,), placement)
        robosuite.robots.ROBOT_CLASS_MAPPING[prefix + name] = robosuite.robots.SingleArm


class LiberoSimulator(Simulator):
    """The simulator of a LIBERO task.

    Args:
        task: The task, from `load_task`.
        build: The arm, and the extra objects to add.
        assets: The folder of LIBERO's meshes and textures.
    """

    # This is one earlier than robosuite's, because `set_init_state` forces an update that advances the sampling clock.
    observed_substep = 24
    reach = Box(np.array([0.40, -0.28, 0.0]), np.array([0.73, 0.28, 0.0]))
    hand_start = np.array([0.45, 0.0, 0.26])

    def __init__(self, task: Task, build: Build, assets: Path) -> None:
        use_assets(assets)
        self._start_states = load_start_states(task.id)
        super().__init__(task, build)
        self._joint_samplers = list(self.stock.object_property_initializers)

    def step(self, action: np.ndarray, servo: JointServo | None = None) -> None:
        """Light or put out the stove's burner, then run one control step."""
        # Stock does this after rendering, so its frames show the burner one step late.
        self.stock._post_process()
        super().step(action, servo)

    def set_state(self, state: np.ndarray) -> None:
        """Load a stored state, and make the stove's burner match it."""
        super().set_state(state)
        self.stock._post_process()

    def root_body(self, name: str) -> str:
        """Return the name of an object's root body."""
        if name in self.extras:
            return self.extras[name].root_body
        return self.stock.get_object(name).root_body

    def holds(self, goal: Goal) -> bool:
        """Return whether LIBERO's own predicate for a goal holds."""
        if goal.target:
            return bool(self.stock._eval_predicate([goal.relation, goal.object, goal.target]))
        return bool(self.stock._eval_predicate([_joint_predicate(goal), goal.object]))

    def goal_joint(self, goal: Goal) -> tuple[str, float]:
        """Return a goal's joint, and the nearer end of the range in which LIBERO counts the goal as met."""
        articulation = self.stock.get_object(self.task.owner(goal.object)).object_properties["articulation"]
        joint = self.stock.get_object(goal.object).joints[0]
        goal_range = articulation[f"default_{_joint_predicate(goal)}_ranges"]
        # Joints rest at 0 when shut or off, so every threshold is the end of its range that is nearer to 0.
        return joint, min(goal_range, key=abs)

    def _make_stock(self) -> Any:
        """Build LIBERO's own environment for the task, with the arm and the extra objects of this build."""
        arm = ROBOSUITE_NAMES[self.build.robot]
        if arm != "Panda":
            _register_arm(arm)
        problem_name = _parse_bddl(self.task.id)["problem_name"]
        env_class = self._extend_stock_class(_import_envs().TASK_MAPPING[problem_name])
        return env_class(_bddl_file(self.task.id), initialization_noise=None, **stock_arguments(arm))

    def _make_extra(self, kind: str, name: str) -> Any:
        """Make one of LIBERO's objects under a new name, turned as LIBERO would stand it on a table."""
        extra = _import_envs().objects.get_object_fn(kind)(name=name)
        # Scanned objects lie on their side until LIBERO's sampler stands them up.
        sampler = _import_envs().regions.TableRegionSampler(name, extra, [], [], extra.rotation, extra.rotation_axis)
        extra.get_obj().set("quat", " ".join(map(str, sampler._sample_quat())))
        return extra

    def _lay_out(self, init_state: int | None) -> None:
        """Place the furniture and the objects at random, and then load a stored start state if one is named."""
        self._reset_stock()
        if init_state is not None:
            self._load_start_state(self._start_states[init_state])

    def _reset_stock(self) -> None:
        """Place the objects with the same random draws as the first reset of a fresh stock environment."""
        # Stock appends a copy of these samplers at each rebuild, and each copy draws from the generator that then
        # places the furniture. A fresh stock env has two copies at its first reset, and one more at each retry.
        for retries in range(PLACEMENT_ATTEMPTS):
            self.stock.object_property_initializers = self._joint_samplers * (2 + retries)
            try:
                self.stock.reset()
            except import_robosuite().utils.RandomizationError:
                continue
            return
        raise SimulationError(f"LIBERO could not place the objects of {self.task.id}")

    def _load_start_state(self, state: np.ndarray) -> None:
        """Copy a stored state into the simulation. An arm other than the Panda keeps its own joint values."""
        # A stored state has the Panda's joints first, and knows nothing of the extra objects, which come last.
        robot_joints = self.joint_count + len(self.robot.gripper_joints)
        object_qpos_size = self.model.nq - robot_joints - FREE_JOINT_QPOS_SIZE * len(self.extras)
        qpos, qvel = np.split(state[1:], [PANDA_JOINTS + object_qpos_size])
        self.data.time = state[0]
        for stored, live in ((qpos, self.data.qpos), (qvel, self.data.qvel)):
            object_values = stored[PANDA_JOINTS:]
            live[robot_joints : robot_joints + len(object_values)] = object_values
            if self.build.robot == "panda":
                live[:PANDA_JOINTS] = stored[:PANDA_JOINTS]


def _joint_predicate(goal: Goal) -> str:
    """Return LIBERO's name for the skill of an open, close or turn goal, such as `turnon`."""
    return goal.skill.replace("_", "")
