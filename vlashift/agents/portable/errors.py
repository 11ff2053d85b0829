"""The one error that this package raises on purpose."""


class PolicyError(ValueError):
    """A policy cannot be used, and the message alone says why."""
