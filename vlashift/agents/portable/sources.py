"""Digests of the code that makes up a user's policy, by which a run notices that it was edited."""

from __future__ import annotations

import ast
import hashlib
import inspect
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path
from typing import Any

_OUR_PACKAGES = ("vlashift", "vlashift_portable")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def digest_modules(root: str, others: Iterable[str] = ()) -> dict[str, str]:
    """Return the SHA-256 of a policy's module and of the user's modules that it imports, by a path such as `pkg/a.py`.

    Installed packages are left out, unless the policy's module lies in one. So is the script that is running the
    evaluation, since that is where a user asks for more episodes.

    Args:
        root: The name of the module that holds the policy.
        others: The modules that appeared while it loaded. They include those that no `import` statement names.
    """
    package = root.partition(".")[0]
    callers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(inspect.currentframe())}
    digests = {}
    seen = callers | {"__main__"}
    pending = [root, *others]
    while pending:
        name = pending.pop()
        path = None if name in seen else _find_file(name)
        seen.add(name)
        if path is None or (_is_installed(path) and name.partition(".")[0] != package):
            continue
        with suppress(OSError):
            code = path.read_bytes()
            is_package = path.stem == "__init__"
            folders = name.split(".") if is_package else name.split(".")[:-1]
            digests["/".join([*folders, path.name])] = hashlib.sha256(code).hexdigest()
            if not _is_installed(path):
                pending += _imported_names(code, ".".join(folders))
    return dict(sorted(digests.items()))


def digest_object(policy: Any) -> dict[str, str]:
    """Return the digests of a policy that is given as an object, a class or a function."""
    policy = getattr(policy, "__self__", policy) if inspect.ismethod(policy) else policy
    definition = policy if inspect.isclass(policy) or inspect.isfunction(policy) else type(policy)
    module = definition.__module__ or ""
    digests = digest_modules(module)
    # A lambda's source is its whole line, which may also hold the options of the evaluation.
    if not digests and module.partition(".")[0] not in _OUR_PACKAGES and definition.__name__ != "<lambda>":
        with suppress(OSError, TypeError, SyntaxError):
            digests[definition.__qualname__] = hashlib.sha256(inspect.getsource(definition).encode()).hexdigest()
    return digests


def find_changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """Return the names whose digests differ. One that only one side has may merely have been imported earlier."""
    return [name for name, digest in before.items() if after.get(name, digest) != digest]


def _is_installed(path: Path) -> bool:
    """Say whether a file belongs to Python or to an installed package."""
    return str(path).startswith(_STANDARD_LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _find_file(name: str) -> Path | None:
    """Return the file of a module that is not ours, without importing it."""
    if name.partition(".")[0] in _OUR_PACKAGES:
        return None
    with suppress(AttributeError, ImportError, KeyError, TypeError, ValueError):
        if name in sys.modules:
            # A lazy module would load itself if it were asked in the usual way.
            return Path(object.__getattribute__(sys.modules[name], "__dict__")["__file__"])
        spec: Any = None
        for part in name.split("."):
            spec = PathFinder.find_spec(part, list(spec.submodule_search_locations) if spec else None)
            if spec is None:
                return None
        return Path(spec.origin)
    return None


def _imported_names(code: bytes, package: str) -> Iterator[str]:
    """Yield what may be the name of each module that some code imports, also inside its functions."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = ast.walk(ast.parse(code))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            with suppress(ImportError, ValueError):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{parent}.{alias.name}" for alias in node.names]
        for name in names:
            yield from accumulate(name.split("."), "{}.{}".format)
