"""Policies: loading a user's own, the baselines, the expert, remote and LeRobot policies, AbsVLA, IVA and adapters."""
