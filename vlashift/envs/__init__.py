"""The Gymnasium environment and the simulators behind it."""

from vlashift.envs.upstream import prepare_imports

prepare_imports()
