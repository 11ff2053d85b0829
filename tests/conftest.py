import os
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from functools import cache
from importlib import import_module

import pytest
from hypothesis import HealthCheck, settings
from uv import find_uv_bin

from tests.support import PUT, PUT_ID
from vlashift import registry
from vlashift.experiments.datasets.recording import Recorder

settings.register_profile("quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")
# The servers under test are on this machine.
os.environ["no_proxy"] = "127.0.0.1"
# Tests run side by side, and torch's threads spin while they wait for a busy core.
os.environ["OMP_NUM_THREADS"] = "1"
# Stock LIBERO loads Mesa by itself, after which this import, which torch makes late, would crash.
with suppress(ImportError):
    import_module("triton")


def pytest_collection_modifyitems(items):
    # The examples in these docstrings train an adapter.
    for item in items:
        if item.nodeid.startswith("vlashift/experiments/refinement/") and item.name.endswith(("refine", "Refinement")):
            item.add_marker(pytest.mark.integration)


@pytest.fixture(scope="session", autouse=True)
def _keep_temporary_runs_with_pytests(tmp_path_factory):
    """`evaluate` leaves its folder for the caller, so the tests' go where pytest will clear them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("t")))
        yield


@pytest.fixture(scope="session")
def base():
    """The bowl and the plate, with small frames. Building a scene takes seconds, so tests share this one."""
    with closing(registry.make(PUT, renderer="fast", image_size=64, chunk=None)) as env:
        yield env


@pytest.fixture(scope="session")
def python_with(tmp_path_factory):
    """An interpreter that has a package from PyPI, and not ours: their pins clash."""

    @cache
    def install(*requirements, python=sys.executable):
        folder = tmp_path_factory.mktemp("environment")
        subprocess.run([find_uv_bin(), "venv", "-q", "--python", python, folder], check=True)
        subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", folder, *requirements], check=True)
        return folder / "bin" / "python"

    return install


@pytest.fixture(scope="session")
def demos(tmp_path_factory):
    """A folder with three demonstrations of the bowl and the plate, as states alone."""
    folder = tmp_path_factory.mktemp("demos")
    list(Recorder(folder, cameras=[]).record([PUT_ID], ["layout"], episodes=3, seed=0, noise=0.5))
    return folder
