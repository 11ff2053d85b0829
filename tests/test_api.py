"""Every public class and function can be used from its docstring alone."""

import ast
import inspect
from pathlib import Path
from pkgutil import resolve_name

import docstring_parser
import pytest

import vlashift
from vlashift import wrappers

SOURCE = Path(vlashift.__file__).parent
PUBLIC_NAMES = [f"{module.__name__}:{name}" for module in (vlashift, wrappers) for name in module.__all__]


def parameter_names(definition):
    if inspect.isfunction(definition):
        return set(inspect.signature(definition).parameters)
    constructor = definition.__init__
    # An exception or a protocol has a constructor that is Python's own.
    if not getattr(constructor, "__module__", "").startswith("vlashift"):
        return set()
    return set(inspect.signature(constructor).parameters) - {"self"}


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_the_docstring_has_an_example_and_describes_every_parameter(name):
    export = resolve_name(name)
    if inspect.isclass(export) or inspect.isfunction(export):
        # `inspect.getdoc` would fall back on a base class's docstring.
        docstring = docstring_parser.parse(export.__doc__ or "", docstring_parser.Style.GOOGLE)
        assert any(">>>" in example.description for example in docstring.examples)
        described = {entry.arg_name.lstrip("*") for entry in docstring.params if entry.description}
        assert parameter_names(export) - described == set()


@pytest.mark.parametrize("package", sorted(path.name for path in SOURCE.iterdir() if (path / "__init__.py").exists()))
def test_private_functions_and_classes_have_docstrings_too(package):
    """The linter asks only for those of public names."""
    undocumented = []
    for path in (SOURCE / package).rglob("*.py"):
        statements = ast.parse(path.read_text()).body
        members = [member for node in statements if isinstance(node, ast.ClassDef) for member in node.body]
        definitions = [node for node in statements + members if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        undocumented += [
            f"{path.name}: {node.name}"
            for node in definitions
            if not node.name.startswith("__") and not ast.get_docstring(node)
        ]
    assert undocumented == []
