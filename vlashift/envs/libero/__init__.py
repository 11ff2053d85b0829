"""LIBERO's tasks, the user's own task files, and their simulator.

No other package imports LIBERO, so each of its quirks stays here, with the reason. A `task_id` is always a full id,
such as `libero_goal/put_the_bowl_on_the_plate`, or the absolute path of a task file.
"""

from vlashift.envs.libero.simulator import LiberoSimulator
from vlashift.envs.libero.stock import make_stock_env, suites, use_assets
from vlashift.envs.libero.tasks import (
    LiberoTask,
    env_args,
    instruction_of,
    load_start_states,
    load_task,
    load_task_file,
)

__all__ = [
    "LiberoSimulator",
    "LiberoTask",
    "env_args",
    "instruction_of",
    "load_start_states",
    "load_task",
    "load_task_file",
    "make_stock_env",
    "suites",
    "use_assets",
]
