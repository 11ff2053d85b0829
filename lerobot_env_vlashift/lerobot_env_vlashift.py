"""Registers `--env.type=vlashift` with LeRobot."""

import vlashift.experiments.lerobot_env  # noqa: F401
