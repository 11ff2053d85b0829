"""Finds, imports and configures the installed LIBERO, so that it asks nothing and writes only to our cache."""

import hashlib
import os
import runpy
import sys
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from vlashift.core.storage.cache import atomic_write, cache_folder
from vlashift.envs.mujoco.stock import import_robosuite
from vlashift.envs.upstream import package_folder, temporary_environ

STEP_LIMITS = {"libero_spatial": 220, "libero_object": 280, "libero_goal": 300, "libero_10": 520, "libero_90": 400}
"""The step limit of each suite in OpenVLA's and openpi's evaluations."""


@cache
def libero_folder() -> Path:
    """Return the installed LIBERO's folder of task files and start states."""
    return package_folder("libero") / "libero"


def bddl_file(task_id: str) -> Path:
    """Return the path of the file that defines one of LIBERO's own tasks."""
    return libero_folder() / "bddl_files" / f"{task_id}.bddl"


@cache
def suites() -> dict[str, list[str]]:
    """Return the ids of each suite's tasks, in the order of LIBERO's task map."""
    # The map is run as a file, because importing `libero.libero.benchmark` loads torch.
    task_map = runpy.run_path(str(libero_folder() / "benchmark" / "libero_suite_task_map.py"))["libero_task_map"]
    return {suite: [f"{suite}/{name}" for name in task_map[suite]] for suite in STEP_LIMITS}


@cache
def import_envs() -> Any:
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
    installation = hashlib.sha256(bytes(libero_folder())).hexdigest()[:16]
    config_folder = cache_folder(f"libero-config/{installation}")
    subfolders = {
        "benchmark_root": "",
        "bddl_files": "bddl_files",
        "init_states": "init_files",
        "datasets": "../datasets",
        "assets": "assets",
    }
    config = {key: str(libero_folder() / subfolder) for key, subfolder in subfolders.items()}
    with atomic_write(config_folder / "config.yaml") as scratch:
        scratch.write_text(yaml.safe_dump(config))
    return config_folder


def use_assets(folder: Path) -> None:
    """Make LIBERO load its meshes and textures from a folder. It ignores the `assets` key of its own config."""
    import_envs()
    vars(sys.modules["libero.libero"])["_assets_path_cache"] = str(folder)


def make_stock_env(task_id: str, assets: Path, image_size: int | None) -> Any:
    """Build LIBERO's own environment, untouched, to measure and compare against.

    Args:
        task_id: The full id of one of LIBERO's own tasks.
        assets: The folder of LIBERO's meshes and textures.
        image_size: The side of each camera's frame in pixels, or None for no cameras.
    """
    use_assets(assets)
    if image_size:
        camera_options = {"camera_heights": image_size, "camera_widths": image_size}
    else:
        camera_options = {"use_camera_obs": False, "has_offscreen_renderer": False}
    return import_envs().env_wrapper.ControlEnv(str(bddl_file(task_id)), **camera_options)


@cache
def register_arm(name: str) -> None:
    """Define `Mounted<name>` and `OnTheGround<name>`, which LIBERO looks up but defines for the Panda alone."""
    robosuite = import_robosuite()
    arm_class = getattr(robosuite.models.robots, name)
    for prefix in ("Mounted", "OnTheGround"):
        panda_class = getattr(import_envs().robots, f"{prefix}Panda")
        placement = {key: vars(panda_class)[key] for key in ("default_mount", "base_xpos_offset")}
        # robosuite's metaclass registers each subclass under its name.
        metaclass = type(arm_class)
        metaclass(prefix + name, (arm_class,), placement)
        robosuite.robots.ROBOT_CLASS_MAPPING[prefix + name] = robosuite.robots.SingleArm
