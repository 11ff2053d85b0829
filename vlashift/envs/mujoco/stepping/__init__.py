"""The compiled control step, which runs MuJoCo and the robot's controllers without the GIL."""
