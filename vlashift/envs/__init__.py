"""The Gymnasium environments and the simulators behind them."""

from vlashift.envs.numba_cache import forgive_cache_faults
from vlashift.envs.upstream import prepare_imports

prepare_imports()
forgive_cache_faults()
