"""The public way to add a kind of object."""

from collections.abc import Iterable
from pathlib import Path

from vlashift.core.errors import UsageError
from vlashift.core.objects import OwnObject, read_object, registered_objects
from vlashift.envs.libero.inventory import ARENAS, STOCK_KINDS
from vlashift.envs.object_models import convert_object
from vlashift.language.vocabulary import KINDS, name_kind


def register_object(kind: str, file: str | Path, names: str | Iterable[str] = ()) -> None:
    """Add a kind of object from a MuJoCo XML file, for task files to use and as `distractor:KIND`.

    The file, its meshes and its textures are read now. Register the kind again after an edit; environments that exist
    keep what they were made with. `evaluate` and `refine` pass registered objects on to their workers.

    Args:
        kind: The name that task files and conditions use, such as "rubber_duck".
        file: An MJCF file with one rigid body, in metres, standing as it should on a table. Its box sites become
            regions, on or in which a task can ask for another object.
        names: What people call it, with the usual name first. A colour in a name, as in "yellow duck", becomes its
            colour. By default, its words come from `kind`.

    Raises:
        UsageError: The file is not such an object, or a benchmark already has this kind.

    Example:
        >>> import tempfile
        >>> from pathlib import Path
        >>> import gymnasium as gym
        >>> import vlashift
        >>> geom = '<geom type="box" size=".02 .03 .01" rgba="1 1 0 1"/>'
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     file = Path(folder, "pad.xml")
        ...     _ = file.write_text(f"<mujoco><worldbody><body>{geom}</body></worldbody></mujoco>")
        ...     vlashift.register_object("scouring_pad", file, names=["yellow scouring pad", "scourer"])
        >>> env = gym.make("vlashift/Robosuite-v0", shifts="distractor:scouring_pad", cameras=[])
        >>> list(env.reset(seed=0)[1]["shifts"]["distractor"])
        ['scouring_pad']
    """
    own_object = read_object(file, kind, [names] if isinstance(names, str) else names)
    if own_object.kind in (*KINDS, *STOCK_KINDS, *(arena.surface_kind for arena in ARENAS.values())):
        raise UsageError(f"a benchmark already has a kind named {kind}; choose another, such as my_{kind}")
    convert_object(own_object)
    add_object(own_object)


def add_object(own_object: OwnObject) -> None:
    """Register an object that has been read and checked, and give the vocabulary its names."""
    registered_objects()[own_object.kind] = own_object
    name_kind(own_object.kind, own_object.names)
