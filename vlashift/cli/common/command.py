"""Makes a command's flags from a Python function, so that each option is declared once.

A parameter's name, type and default come from the signature, and its help from the docstring's `Args`. The parser is
argparse, because released flags take an optional value (`--verify [GROUNDER]`), which tyro cannot express.
"""

import argparse
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

import docstring_parser

from vlashift.experiments.rollout.lists import split_commas

_OTHER_SPELLINGS = {"tasks": ["--task"]}
_METAVARS = {"assets": "DIR", "python": "PATH", "ray": "ADDRESS", "actions_per_query": "N", "timeout": "SECONDS"}
_TAKE_COMMAS = ("tasks", "shifts", "cameras", "data", "sources")
"""The lists that may also be written with commas. An instruction may hold a comma, so not every list is one."""


class _CommaList(argparse.Action):
    """Reads a list whose items are parted by spaces or commas.

    Args:
        extends: Whether a repeated flag adds to the list, or replaces it.
        **arguments: Those of `argparse.Action`.
    """

    def __init__(self, extends: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._extends = extends

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        """Store the items."""
        earlier = getattr(namespace, self.dest, []) if self._extends else []
        items = [type(value)(item) for value in values for item in split_commas(str(value))]
        setattr(namespace, self.dest, earlier + items)


@dataclass(frozen=True)
class Command:
    """One command of `vlashift`.

    Attributes:
        name: The word that selects it.
        run: Carries it out, given only the options that the user typed. Its docstring is the help.
        example: The arguments of an example, for the help.
        forwards_to: The function or class to which `run` passes its `**options`. Its parameters become flags too.
        positional: The parameters that are given by position.
        overrides: For a parameter, arguments of `add_argument` that replace those from its type. `flag` renames it,
            and `aliases` lists its other spellings.
    """

    name: str
    run: Callable[..., int | None]
    example: str
    forwards_to: Callable[..., Any] | None = None
    positional: Sequence[str] = ()
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def add_to(self, subparsers: Any) -> None:
        """Add this command to the subparsers of the main parser."""
        summary = _parse_docstring(self.run).short_description
        parser = subparsers.add_parser(
            self.name,
            help=summary,
            description=summary,
            epilog=f"example:\n  vlashift {self.name} {self.example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
        )
        parser.set_defaults(run_command=self.run)
        for function in filter(None, (self.run, self.forwards_to)):
            descriptions = {entry.arg_name: entry.description for entry in _parse_docstring(function).params}
            for parameter in inspect.signature(function).parameters.values():
                if parameter.kind is not parameter.VAR_KEYWORD:
                    self._add_option(parser, parameter, descriptions.get(parameter.name) or "")

    def _add_option(self, parser: argparse.ArgumentParser, parameter: inspect.Parameter, description: str) -> None:
        """Add the flag or the positional argument for one parameter of a function."""
        name = parameter.name
        is_required = parameter.default is parameter.empty
        arguments = _arguments_for_type(parameter.annotation)
        arguments["help"] = _help_text(description, parameter.default)
        if name in _METAVARS:
            arguments["metavar"] = _METAVARS[name]
        arguments.update(self.overrides.get(name, {}))
        if name in _TAKE_COMMAS and arguments.get("nargs") in ("+", "*"):
            arguments.update(action=_CommaList, extends=arguments["action"] == "extend")
        if name in self.positional:
            parser.add_argument(name, **arguments)
        else:
            flag = arguments.pop("flag", f"--{name.replace('_', '-')}")
            aliases = arguments.pop("aliases", _OTHER_SPELLINGS.get(name, ()))
            parser.add_argument(flag, *aliases, dest=name, required=is_required, **arguments)


def _parse_docstring(function: Callable[..., Any]) -> docstring_parser.Docstring:
    """Parse a function's or a class's docstring, which is in Google style."""
    return docstring_parser.parse(inspect.getdoc(function) or "", docstring_parser.DocstringStyle.GOOGLE)


def _arguments_for_type(annotation: Any) -> dict[str, Any]:
    """Return the arguments of `add_argument` that read a value of this type."""
    if annotation is bool:
        return {"action": "store_true"}
    members = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    for member in members:
        if get_origin(member) in (list, Sequence, Iterable):
            return {"nargs": "+", "action": "extend"} | _arguments_for_type(get_args(member)[0])
    return {"type": members[0]} if members[0] in (int, float, Path) else {}


def _help_text(description: str, default: Any) -> str:
    """Return an option's help for argparse, with its default where that is a value worth showing."""
    if default is not inspect.Parameter.empty and default not in (None, ()) and not isinstance(default, bool):
        shown = " ".join(default) if isinstance(default, tuple) else default
        description += f" The default is {shown}."
    return description.replace("%", "%%")
