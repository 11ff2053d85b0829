"""The simulator, controller, scene and renderers that every MuJoCo benchmark shares."""
