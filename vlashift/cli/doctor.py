"""What works on this machine, and the fix for what does not."""

import platform
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import PackageNotFoundError, requires, version

from vlashift import registry
from vlashift.core.cache import cache_folder
from vlashift.core.errors import SimulationError, describe_error, install_hint
from vlashift.envs.assets import find_assets
from vlashift.envs.mujoco.rendering.contexts import find_backend
from vlashift.experiments.results.storage import package_versions

EXTRAS = {"lerobot": "lerobot", "ray": "ray", "sb3": "stable-baselines3", "train": "peft", "yolo": "ultralytics"}


def doctor(assets: str | None) -> bool:
    """Prints a line for each check. False if nothing could be run at all; the rest is optional."""
    print(f"python {platform.python_version()} on {platform.platform()}")
    print(", ".join(f"{name} {its}" for name, its in package_versions().items()))
    essential = [
        _check("pinned versions", _pins),
        _check("cache", lambda: str(cache_folder(""))),
        _check("renderer fast", lambda: _frame("fast")),
    ]
    _check("renderer mujoco", lambda: f"{_frame('mujoco')}, through {' on '.join(find_backend() or ())}")
    _check("LIBERO's assets", lambda: f"{find_assets(assets, download=False)}, checksums verified")
    for extra, package in EXTRAS.items():
        try:
            print(f"ok       extra {extra}: {package} {version(package)}")
        except PackageNotFoundError:
            print(f"absent   extra {extra}: if you want it, {install_hint(extra)}")
    return all(essential)


def _check(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"ok       {name}: {check()}", flush=True)
    except Exception as error:
        print(f"PROBLEM  {name}: {describe_error(error)}", flush=True)
        return False
    return True


def _pins() -> str:
    pins = [line for line in requires("vlashift") or () if "==" in line and ";" not in line]
    if wrong := [pin for pin in pins if pin != f"{(name := pin.split('==')[0])}=={version(name)}"]:
        raise SimulationError(f"other versions are installed; run `pip install {' '.join(wrong)}`")
    return ", ".join(pins)


def _frame(renderer: str) -> str:
    with closing(registry.make("robosuite/Lift", renderer=renderer, cameras=["front"], image_size=64)) as env:
        if not env.reset(seed=0)[0]["image"].std():
            raise SimulationError("its frame is blank; set MUJOCO_GL=osmesa, or use renderer 'fast'")
    return "drew a frame"
