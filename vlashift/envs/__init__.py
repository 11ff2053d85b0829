"""The Gymnasium environments and the simulators behind them."""

from vlashift.envs.upstream import prepare_imports

prepare_imports()
