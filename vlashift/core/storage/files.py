"""Reads the files that a user names, within stated limits, and with errors that say how to mend them."""

import hashlib
import json
import re
import stat
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from vlashift.core.errors import UsageError

MAX_DEPTH = 20
"""The most levels to which a file's lists and tables may be nested."""
MAX_VALUES = 10_000
"""The most keys and values that a TOML or YAML file may hold, with its aliases written out."""
MAX_VALUE_LENGTH = 5000
"""The most characters in one value of a YAML file."""

_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
_TOO_MANY = f"it expands to more than the limit of {MAX_VALUES:,} keys and values"
# Every alternative may end early, so that an unclosed string takes no backtracking.
_TOML_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.?|[^\\])*?(?:"{3,5}|\Z)|"(?:\\.|[^"\\\n])*"?|''' r"""'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*""",
    re.DOTALL,
)


def read_text(path: Path, max_bytes: int) -> str:
    """Read a user's UTF-8 file, with or without a byte-order mark.

    Args:
        path: The file.
        max_bytes: The largest size that is accepted.

    Raises:
        UsageError: If the file is too large, unreadable or not UTF-8.
    """
    try:
        status = path.stat()
        # A device or a pipe has no size, and may never end.
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"cannot read {path}: it is not a plain file")
        if status.st_size > max_bytes:
            raise UsageError(f"{path} is over the limit of {max_bytes // 1_000_000} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it again as UTF-8") from None


def read_image(path: Path) -> np.ndarray:
    """Read an image as RGB pixels, or raise a `UsageError` that names the file."""
    try:
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(f"cannot read {path} as an image ({error}); restore it, or take it out of the data") from None


def file_digest(path: str | Path) -> str:
    """Return the SHA-256 digest of a file's content, in hexadecimal."""
    with Path(path).expanduser().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path, max_bytes: int, object_pairs_hook: Callable[[list], Any] | None = None) -> Any:
    """Read a JSON file.

    Args:
        path: The file.
        max_bytes: The largest size that is accepted.
        object_pairs_hook: As in `json.loads`. It sees every key of an object, even a repeated one.

    Raises:
        UsageError: If the file is unreadable, malformed, too large, or nested deeper than `MAX_DEPTH`.
    """
    text = read_text(path, max_bytes)
    with _name_file_in_errors(path, "JSON"):
        return _check_depth(json.loads(text, object_pairs_hook=object_pairs_hook))


def read_toml(path: Path, max_bytes: int) -> dict[str, Any]:
    """Read a TOML file.

    Args:
        path: The file.
        max_bytes: The largest size that is accepted.

    Raises:
        UsageError: If the file is unreadable, malformed, too large, or past `MAX_DEPTH` or `MAX_VALUES`.
    """
    text = read_text(path, max_bytes)
    with _name_file_in_errors(path, "TOML"):
        # The parser's time and memory grow with the square of a dotted key's length, so that is checked first.
        structure = _TOML_STRING_OR_COMMENT.sub("", text)
        if any(part.count(".") >= MAX_DEPTH for part in re.split(r"[\n=,]", structure)):
            raise UsageError(_TOO_DEEP)
        if sum(map(structure.count, ".=,[")) > MAX_VALUES:
            raise UsageError(_TOO_MANY)
        return _check_depth(tomllib.loads(text))


def read_yaml(path: Path, max_bytes: int) -> Any:
    """Read a YAML file. Aliases and merge keys work, as long as the whole stays within the limits.

    Args:
        path: The file.
        max_bytes: The largest size that is accepted.

    Raises:
        UsageError: If the file is unreadable, malformed, too large, repeats a key, or is past one of the limits.
    """
    text = read_text(path, max_bytes)
    with _name_file_in_errors(path, "YAML"):
        return _check_depth(yaml.load(text, _BoundedLoader))


class _BoundedLoader(yaml.SafeLoader):
    """A safe loader that counts what each alias stands for as it reads, and stops as soon as a limit is passed."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._count = 0
        self._sizes: dict[yaml.Node | None, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """Read one value with all that it holds, and count it."""
        if self._depth > MAX_DEPTH:
            raise UsageError(_TOO_DEEP)
        is_alias = self.check_event(yaml.AliasEvent)
        count_before = self._count
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            # An alias with no size yet is inside what it stands for, and so has no end.
            self._count += self._sizes.get(node, MAX_VALUES)
        else:
            self._count += 1
            self._sizes[node] = self._count - count_before
            _check_yaml_node(node)
        if self._count > MAX_VALUES:
            raise UsageError(_TOO_MANY)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Build a value. As in YAML 1.2, 050 is fifty, which PyYAML would read in base 8."""
        if node.tag == "tag:yaml.org,2002:int" and str(node.value).isdecimal():
            return int(node.value)
        return super().construct_object(node, deep)


def _check_yaml_node(node: yaml.Node | None) -> None:
    """Refuse a value that is too long, or a mapping that repeats a key, of which YAML would keep only the last."""
    if isinstance(node, yaml.ScalarNode) and len(node.value) > MAX_VALUE_LENGTH:
        raise UsageError(f"line {node.start_mark.line + 1} is over the limit of {MAX_VALUE_LENGTH:,} characters")
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise UsageError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}; join the two")
                seen.add(key.value)


def _check_depth(content: Any) -> Any:
    """Return what a file holds, unless it is nested deeper than `MAX_DEPTH`."""
    level = [content]
    for _ in range(MAX_DEPTH):
        groups = [value.values() if isinstance(value, dict) else value for value in level if _is_container(value)]
        level = [value for group in groups for value in group if _is_container(value)]
    if level:
        raise UsageError(_TOO_DEEP)
    return content


def _is_container(value: Any) -> bool:
    """Say whether a parsed value holds others."""
    return isinstance(value, dict | list | tuple)


@contextmanager
def _name_file_in_errors(path: Path, language: str) -> Iterator[None]:
    """Turn a parser's error into a `UsageError` of one line that names the file."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except RecursionError:
        raise UsageError(f"{path}: {_TOO_DEEP}") from None
    # PyYAML raises the last three for a value that does not suit its tag.
    except (ValueError, yaml.YAMLError, LookupError, AttributeError, OverflowError) as error:
        reason = " ".join(str(error).split())[:300]
        raise UsageError(f"{path} is not valid {language}: {reason}") from None
