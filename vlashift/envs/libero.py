"""The only module that imports LIBERO. Each of its quirks stays here, with the reason."""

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
from vlashift.envs.mujoco.simulator import Simulator, stock_arguments
from vlashift.envs.upstream import import_robosuite, package_folder, temporary_environ

STEP_LIMITS = {"libero_spatial": 220, "libero_object": 280, "libero_goal": 300, "libero_10": 520, "libero_90": 400}
"""Those of OpenVLA's and openpi's evaluations."""
START_STATES = 50
PANDA_JOINTS = 9
SPARE_KINDS = (
    "ketchup", "milk", "orange_juice", "alphabet_soup", "tomato_sauce", "bbq_sauce", "butter", "chocolate_pudding",
    "cookies", "cream_cheese", "salad_dressing", "macaroni_and_cheese", "popcorn",
)  # fmt: skip
JOINT_SKILLS: dict[str, Skill] = {"open": "open", "close": "close", "turnon": "turn_on", "turnoff": "turn_off"}
SCENE_PREFIX = re.compile(r"^[A-Z_]+SCENE\d+_")


@cache
def _package() -> Path:
    return package_folder("libero") / "libero"


@cache
def suites() -> dict[str, list[str]]:
    # Run as a file, because importing `libero.libero.benchmark` loads torch.
    names = runpy.run_path(str(_package() / "benchmark" / "libero_suite_task_map.py"))["libero_task_map"]
    return {suite: [f"{suite}/{name}" for name in names[suite]] for suite in STEP_LIMITS}


def instruction_of(task_id: str) -> str:
    """The wording that published policies were given. It comes from the file's name; the text inside often differs."""
    return SCENE_PREFIX.sub("", task_id.split("/")[1]).replace("_", " ")


def _scene_of(task_id: str) -> str:
    suite, name = task_id.split("/")
    return prefix[0] if (prefix := SCENE_PREFIX.match(name)) else suite


def _bddl_file(task_id: str) -> str:
    return str(_package() / "bddl_files" / f"{task_id}.bddl")


@cache
def _import_envs() -> Any:
    import_robosuite()
    # Unless it finds a config file, the import prompts on the terminal and writes one to ~/.libero.
    folder = Path(os.environ.get("LIBERO_CONFIG_PATH", "~/.libero")).expanduser()
    if not (folder / "config.yaml").exists():
        folder = cache_folder(f"libero-config/{hashlib.sha256(bytes(_package())).hexdigest()[:16]}")
        parts = {"benchmark_root": "", "bddl_files": "bddl_files", "init_states": "init_files"}
        parts |= {"datasets": "../datasets", "assets": "assets"}
        with atomic_write(folder / "config.yaml") as scratch:
            scratch.write_text(yaml.safe_dump({key: str(_package() / part) for key, part in parts.items()}))
    with temporary_environ("LIBERO_CONFIG_PATH", str(folder)):
        import libero.libero.envs
    return libero.libero.envs


def use_assets(folder: Path) -> None:
    """LIBERO ignores the `assets` key of its own config."""
    _import_envs()
    vars(sys.modules["libero.libero"])["_assets_path_cache"] = str(folder)


def _problem(task_id: str) -> dict[str, Any]:
    return _import_envs().bddl_utils.robosuite_parse_problem(_bddl_file(task_id))


@cache
def load_task(task_id: str) -> Task:
    problem, instruction, suite = _problem(task_id), instruction_of(task_id), task_id.split("/")[0]
    things = {name: SceneObject(kind) for kind, names in problem["objects"].items() for name in names}
    for kind, names in problem["fixtures"].items():
        if not kind.endswith(("table", "floor")):
            things |= {name: SceneObject(kind, movable=False) for name in names}
    carry: Skill = "push" if instruction.startswith("push") else "put"
    goals = [
        Goal(JOINT_SKILLS[predicate], names[0])
        if predicate in JOINT_SKILLS
        else Goal(carry, names[0], names[1], predicate)
        for predicate, *names in problem["goal_state"]
    ]
    neighbours = [other for ids in suites().values() for other in ids if _scene_of(other) == _scene_of(task_id)]
    return Task(
        id=task_id,
        instruction=instruction,
        goals=tuple(goals),
        things=things,
        max_steps=STEP_LIMITS[suite],
        short_id=f"{suite}/{suites()[suite].index(task_id)}",
        start_states=START_STATES,
        owners={name: region["target"] for name, region in problem["regions"].items() if region["target"] in things},
        places={name: _places(name, thing, problem["regions"]) for name, thing in things.items()},
        other_instructions=tuple(sorted({instruction_of(other) for other in neighbours} - {instruction})),
        spare_kinds=SPARE_KINDS,
    )


def _places(name: str, thing: SceneObject, regions: dict[str, Any]) -> dict[str, str]:
    """Only a region's name tells what it is."""
    words = {"top_side": "top of", "cook": "on", "contain": "in", "heating": "in"}
    words |= {"top": "on", "bottom": "under"} if thing.kind.endswith(("rack", "shelf")) else {}
    places = {}
    for region, details in regions.items():
        if details["target"] == name:
            part = region.removeprefix(f"{name}_").removesuffix("_region").removesuffix("_contain")
            places[words.get(part, part)] = region
        elif beside := re.fullmatch(r".*table_(.+)_(left|right|front)_region", region):
            places |= {f"{beside[2]} of": region} if thing.kind.endswith(beside[1]) else {}
    return places


class _ArrayUnpickler(pickle.Unpickler):
    """Builds a NumPy array and refuses anything else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("_codecs", "encode"): codecs.encode,
        }
        if (module, name) not in allowed:
            raise SimulationError(f"a start-state file asks for {module}.{name}, so it is not LIBERO's own")
        return allowed[module, name]


def start_states(task_id: str) -> np.ndarray:
    """Rows of time, qpos and qvel. The file is torch's, a zip around a pickle, and is read here without torch."""
    with ZipFile(_package() / "init_files" / f"{task_id}.pruned_init") as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        return np.asarray(_ArrayUnpickler(archive.open(name)).load())


def stock_env(task_id: str, assets: Path, image_size: int | None) -> Any:
    """LIBERO's own environment, untouched, to measure and compare against. With no size it has no cameras."""
    use_assets(assets)
    cameras = {"camera_heights": image_size, "camera_widths": image_size}
    no_cameras = {"use_camera_obs": False, "has_offscreen_renderer": False}
    return _import_envs().env_wrapper.ControlEnv(_bddl_file(task_id), **(cameras if image_size else no_cameras))


def env_args(task_id: str, robot: str) -> dict[str, Any]:
    """Describe how to build the task's stock environment, as LIBERO's demonstration files do."""
    problem_name = _problem(task_id)["problem_name"]
    bddl_file = f"libero/libero/bddl_files/{task_id}.bddl"
    return {
        "env_name": _import_envs().TASK_MAPPING[problem_name].__name__,
        "problem_name": problem_name,
        "bddl_file": bddl_file,
        "env_kwargs": stock_arguments(ROBOSUITE_NAMES[robot]) | {"bddl_file_name": bddl_file},
    }


@cache
def _register_arm(name: str) -> None:
    """LIBERO looks up `Mounted<arm>` and `OnTheGround<arm>`, and defines them for the Panda alone."""
    robosuite = import_robosuite()
    for prefix in ("Mounted", "OnTheGround"):
        panda, arm = getattr(_import_envs().robots, f"{prefix}Panda"), getattr(robosuite.models.robots, name)
        placement = {key: vars(panda)[key] for key in ("default_mount", "base_xpos_offset")}
        type(arm)(prefix + name, (arm,), placement)
        robosuite.robots.ROBOT_CLASS_MAPPING[prefix + name] = robosuite.robots.SingleArm


class LiberoSimulator(Simulator):
    # One earlier than robosuite's: `set_init_state` forces an update, which advances the sampling clock.
    observed_substep = 24
    reach = Box(np.array([0.40, -0.28, 0.0]), np.array([0.73, 0.28, 0.0]))
    hand_start = np.array([0.45, 0.0, 0.26])

    def __init__(self, task: Task, build: Build, assets: Path) -> None:
        use_assets(assets)
        self._states = start_states(task.id)
        super().__init__(task, build)
        self._joint_samplers = list(self.stock.object_property_initializers)

    def _make_stock(self) -> Any:
        arm = ROBOSUITE_NAMES[self.build.robot]
        if arm != "Panda":
            _register_arm(arm)
        stock_class = self._extended(_import_envs().TASK_MAPPING[_problem(self.task.id)["problem_name"]])
        return stock_class(_bddl_file(self.task.id), initialization_noise=None, **stock_arguments(arm))

    def _make_extra(self, kind: str, name: str) -> Any:
        extra = _import_envs().objects.get_object_fn(kind)(name=name)
        # Scanned objects lie on their side until LIBERO's sampler stands them up.
        sampler = _import_envs().regions.TableRegionSampler(name, extra, [], [], extra.rotation, extra.rotation_axis)
        extra.get_obj().set("quat", " ".join(map(str, sampler._sample_quat())))
        return extra

    def _lay_out(self, init_state: int | None) -> None:
        # Stock appends a copy of these samplers at each rebuild, and each copy draws from the generator that then
        # places the furniture. A fresh stock env has two copies at its first reset, and one more at each retry.
        for copies in range(2, 12):
            self.stock.object_property_initializers = self._joint_samplers * copies
            try:
                self.stock.reset()
                break
            except import_robosuite().utils.RandomizationError:
                continue
        else:
            raise SimulationError(f"LIBERO could not place the objects of {self.task.id}")
        if init_state is None:
            return

        # A stored state has the Panda's joints first, and knows nothing of extras, which come last.
        data, extras, own = self.data, len(self.extras), self.joint_count + len(self.robot.gripper_joints)
        state = self._states[init_state]
        qpos, qvel = np.split(state[1:], [self.model.nq - 7 * extras - own + PANDA_JOINTS])
        data.time = state[0]
        for stored, live in ((qpos, data.qpos), (qvel, data.qvel)):
            live[own : own + len(stored) - PANDA_JOINTS] = stored[PANDA_JOINTS:]
            if self.build.robot == "panda":
                live[:PANDA_JOINTS] = stored[:PANDA_JOINTS]

    def step(self, action: np.ndarray, servo: JointServo | None = None) -> None:
        # This lights the stove's burner. Stock runs it after rendering, so its frames show the burner one step late.
        self.stock._post_process()
        super().step(action, servo)

    def show(self, state: np.ndarray) -> None:
        super().show(state)
        self.stock._post_process()

    def root_body(self, name: str) -> str:
        return (self.extras.get(name) or self.stock.get_object(name)).root_body

    def holds(self, goal: Goal) -> bool:
        if goal.target:
            return bool(self.stock._eval_predicate([goal.relation, goal.object, goal.target]))
        return bool(self.stock._eval_predicate([goal.skill.replace("_", ""), goal.object]))

    def goal_joint(self, goal: Goal) -> tuple[str, float]:
        ranges = self.stock.get_object(self.task.owner(goal.object)).object_properties["articulation"]
        # Joints rest at 0 when shut or off, so every threshold is the end of its range that is nearer to 0.
        return self.stock.get_object(goal.object).joints[0], min(
            ranges[f"default_{goal.skill.replace('_', '')}_ranges"], key=abs
        )
