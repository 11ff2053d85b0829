"""A name that the LIBERO adapter still imports."""

JointServo = type(None)
