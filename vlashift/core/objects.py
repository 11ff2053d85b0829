"""The user's own objects as plain data: each holds the content of its MuJoCo XML file, its meshes and its textures."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from vlashift.core.errors import UsageError
from vlashift.core.storage.files import read_text

SUFFIX = ".xml"
MAX_XML_BYTES = 5_000_000
MAX_ASSET_BYTES = 200_000_000
"""The limit on the sum of one object's meshes and textures."""
MAX_INCLUDES = 50
MAX_DEPTH = 50
KIND = re.compile(r"[a-z][a-z0-9_]{0,63}")
"""Matches a valid name of a kind."""
NAME = re.compile(r"\w[\w '-]{0,63}")
"""Matches what people may call an object."""


@dataclass(frozen=True)
class OwnObject:
    """One kind of object that no benchmark has. It needs no file on disk, so it can be sent to another machine.

    Attributes:
        kind: Its name in task files and conditions, such as "rubber_duck".
        names: What people call it, with the usual name first. With none, the words come from `kind`.
        xml: Its MJCF, with every include written out. It names each mesh and texture by the digest of its content, so
            no cache that is keyed by XML can go stale.
        assets: The content of each mesh and texture, by that name.
        source: The path that it was read from, for messages.
    """

    kind: str
    names: tuple[str, ...]
    xml: str = field(repr=False)
    assets: Mapping[str, bytes] = field(repr=False, compare=False)
    source: str = field(compare=False)

    @property
    def digest(self) -> str:
        """The SHA-256 digest of all of this but the path."""
        return hashlib.sha256(repr((self.kind, self.names, self.xml)).encode()).hexdigest()


_REGISTERED: dict[str, OwnObject] = {}
_RECEIVED: dict[str, OwnObject] = {}


def registered_objects() -> dict[str, OwnObject]:
    """Return this process's registered objects by kind. Adding to the result registers one."""
    return _REGISTERED


def received_objects() -> dict[str, OwnObject]:
    """Return the objects that another process read for this one, by their paths there. `read_object` prefers these."""
    return _RECEIVED


def read_object(file: str | Path, kind: str | None = None, names: Iterable[str] = ()) -> OwnObject:
    """Read an object's MJCF file, and the files that it names. This does not check that MuJoCo can compile it.

    Args:
        file: The MJCF file.
        kind: The name of the kind. The default is the file's name.
        names: What people call it. The default is the file's `<custom><text name="names" data="A, B"/></custom>`.

    Raises:
        UsageError: A file is missing, malformed or too large, or a name is not valid.
    """
    if str(file) in _RECEIVED:
        return _RECEIVED[str(file)]
    path = Path(file).expanduser().absolute()
    root = _read_xml(path)
    _expand_includes(root, path)
    listed = root.find("custom/text[@name='names']")
    names = tuple(names) or tuple(listed.get("data", "").split(",") if listed is not None else ())
    kind = re.sub(r"[ .-]", "_", path.stem) if kind is None else kind
    if not isinstance(kind, str) or not KIND.fullmatch(kind.lower()):
        raise UsageError(f"{kind!r} cannot name a kind of object; use a letter, then letters, digits and underscores")
    for name in names:
        if not isinstance(name, str) or not NAME.fullmatch(name.strip()):
            raise UsageError(f"{name!r} cannot be a name of {kind}; use up to 64 letters, digits and spaces")
    assets = _take_assets(root, path)
    xml = ElementTree.tostring(root, encoding="unicode")
    return OwnObject(kind.lower(), tuple(name.strip() for name in names), xml, assets, str(path))


def _read_xml(path: Path) -> ElementTree.Element:
    """Parse an XML file that is nested no deeper than the limit."""
    try:
        root = ElementTree.fromstring(read_text(path, MAX_XML_BYTES))
    except ElementTree.ParseError as error:
        raise UsageError(f"{path} is not valid XML: {error}") from None
    if root.tag not in ("mujoco", "mujocoinclude"):
        raise UsageError(f"{path} is not a MuJoCo XML file; it must start with <mujoco>")
    _check_depth(root, path)
    return root


def _check_depth(root: ElementTree.Element, path: Path) -> None:
    """Refuse elements that are nested deeper than `MAX_DEPTH`."""
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise UsageError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels")


def _expand_includes(root: ElementTree.Element, path: Path) -> None:
    """Replace each `<include>` by what its file holds. As in MuJoCo, paths start from the main file's folder."""
    for _ in range(MAX_INCLUDES + 1):
        parent = root.find(".//include/..")
        if parent is None:
            _check_depth(root, path)
            return
        index = [child.tag for child in parent].index("include")
        parent[index : index + 1] = list(_read_xml(path.parent / parent[index].get("file", "")))
    raise UsageError(f"{path} includes itself, or more than {MAX_INCLUDES} files")


def _take_assets(root: ElementTree.Element, path: Path) -> dict[str, bytes]:
    """Read each mesh and texture, and rename it in the XML after its content."""
    folders = {}
    for compiler in root.iter("compiler"):
        for key in ("assetdir", "meshdir", "texturedir"):
            if key in compiler.attrib:
                folders[key] = compiler.attrib.pop(key)
    assets = {}
    bytes_left = MAX_ASSET_BYTES
    for element in root.iterfind("asset/*"):
        folder = folders.get("texturedir" if element.tag == "texture" else "meshdir", folders.get("assetdir", ""))
        # A cube's texture may have a file for each face.
        for key in [key for key, value in element.items() if key.startswith("file") and value]:
            file = path.parent / folder / element.attrib[key]
            content = _read_asset(file, bytes_left, path)
            bytes_left -= len(content)
            element.attrib.setdefault("name", file.stem)
            element.set(key, hashlib.sha256(content).hexdigest() + file.suffix.lower())
            assets[element.attrib[key]] = content
    return assets


def _read_asset(file: Path, max_bytes: int, path: Path) -> bytes:
    """Return the content of a mesh or a texture that the XML file at `path` names."""
    try:
        if not file.is_file():
            raise UsageError(f"{path} names {file}, but there is no such file")
        if file.stat().st_size > max_bytes:
            raise UsageError(f"the meshes and textures of {path} are over the limit of {MAX_ASSET_BYTES // 10**6} MB")
        return file.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
