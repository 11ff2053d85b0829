"""The simulator, controller, scene and renderers that every MuJoCo benchmark shares.

"Stock" in this package means robosuite or LIBERO as it is published, whose episodes ours must reproduce.
"""
