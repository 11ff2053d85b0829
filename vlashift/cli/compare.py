"""`vlashift compare`."""

from pathlib import Path

from vlashift.cli.common.command import Command


def compare(a: Path, b: Path, anyway: bool = False) -> None:
    """Pair two runs on the episodes that they share.

    Args:
        a: A run's folder.
        b: Another run's folder, with the same seed.
        anyway: Allow other renderers, versions or step limits.
    """
    from vlashift.experiments.results.run import Run
    from vlashift.experiments.results.terminal import comparison_as_text

    print(comparison_as_text(Run.load(a), Run.load(b), anyway))


COMMAND = Command("compare", compare, example="runs/demo/raw runs/demo/iva", positional=["a", "b"])
