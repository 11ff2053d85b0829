"""The code that also runs in a policy's own interpreter, with `--python`.

That interpreter has nothing of ours installed. These files therefore import only each other, the standard library,
NumPy and the policy's own framework, and keep to Python 3.8.
"""
