"""`vlashift doctor`: what works on this machine, and the fix for what does not."""

import platform
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import PackageNotFoundError, requires, version

from vlashift.cli.common.command import Command
from vlashift.core.errors import SimulationError, VlashiftError, describe_error, install_hint
from vlashift.core.storage.cache import cache_root, check_writable

EXTRAS = {"lerobot": "lerobot", "ray": "ray", "sb3": "stable-baselines3", "train": "peft", "yolo": "ultralytics"}
"""For each extra, a package that shows whether it is installed."""


def doctor(assets: str | None = None) -> int:
    """Check versions, assets and renderers.

    Args:
        assets: A folder that holds LIBERO's assets.

    Returns:
        The exit status, which is 1 only if nothing at all could be run.
    """
    from vlashift.envs.assets import find_assets
    from vlashift.envs.mujoco.rendering.contexts import find_backend
    from vlashift.experiments.results.storage import package_versions

    print(f"python {platform.python_version()} on {platform.platform()}")
    print(", ".join(f"{name} {number}" for name, number in package_versions().items()))
    essentials = [
        _run_check("pinned versions", _check_pins),
        _run_check("renderer fast", lambda: _draw_frame("fast")),
    ]
    _run_check("cache", _check_cache)
    _run_check("renderer mujoco", lambda: f"{_draw_frame('mujoco')}, through {' on '.join(find_backend() or ())}")
    _run_check("LIBERO's assets", lambda: f"{find_assets(assets, download=False)}, checksums verified")
    for extra, package in EXTRAS.items():
        try:
            print(f"ok       extra {extra}: {package} {version(package)}")
        except PackageNotFoundError:
            print(f"absent   extra {extra}: if you want it, {install_hint(extra)}")
    return 0 if all(essentials) else 1


def _run_check(name: str, check: Callable[[], str]) -> bool:
    """Print what a check found, or why it failed, and return whether it passed."""
    try:
        print(f"ok       {name}: {check()}", flush=True)
    except Exception as error:
        print(f"PROBLEM  {name}: {describe_error(error)}", flush=True)
        return False
    return True


def _check_pins() -> str:
    """Return the packages that vlashift pins exactly, or raise an error if other versions are installed."""
    pins = [line for line in requires("vlashift") or () if "==" in line and ";" not in line]
    wanted = dict(pin.split("==") for pin in pins)
    wrong = [f"{name}=={number}" for name, number in wanted.items() if version(name) != number]
    if wrong:
        raise SimulationError(f"other versions are installed; run `pip install {' '.join(wrong)}`")
    return ", ".join(pins)


def _check_cache() -> str:
    """Return the cache's path, or raise an error if it cannot be written to."""
    try:
        return str(check_writable(cache_root()))
    except OSError as error:
        raise VlashiftError(
            f"cannot write to {cache_root()} ({error.strerror}), so every start is slow; "
            "set VLASHIFT_CACHE to a folder that you can write to"
        ) from None


def _draw_frame(renderer: str) -> str:
    """Render one frame with the named renderer, and raise an error if it is blank."""
    from vlashift import registry

    with closing(registry.make("robosuite/Lift", renderer=renderer, cameras=["front"], image_size=64)) as env:
        obs, _ = env.reset(seed=0)
        if not obs["image"].std():
            raise SimulationError("its frame is blank; set MUJOCO_GL=osmesa, or use renderer 'fast'")
    return "drew a frame"


COMMAND = Command("doctor", doctor, example="")
