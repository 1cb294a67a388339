"""How an option is declared: once, as a dataclass's field, in the `options.py` of the package that uses it.

The command line, the Python functions' signatures and docstrings, and the reference are all made from those
fields. This file and theirs import nothing heavy, so that `--help` answers at once.
"""

import difflib
import functools
import inspect
import os
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields, replace
from typing import Annotated, Any, ClassVar, ParamSpec, Self, TypeVar, get_args, get_origin

from bigclust.errors import InputError, whole_number

Names = str | Sequence[str]
"""As on the command line ("a,b", "edge_*", "28:34"), or a sequence. Such an option may be repeated."""
Location = str | os.PathLike[str]

P = ParamSpec("P")
R = TypeVar("R")
Group = TypeVar("Group", bound="Options")


@dataclass(frozen=True)
class Option:
    """The field's type says the rest: a bool is a flag, an int or float a number, and `Names` a list."""

    help: str
    metavar: str | None = None
    default: str = ""  # in words, where the field's own default does not tell
    choices: tuple[str, ...] = ()
    least: int | None = None  # of a whole number
    flags: tuple[str, ...] = ()  # on the command line, if not --the-fields-name
    parse: Callable[[Any], Any] | None = None  # from the command line's text; raises ValueError
    repeated: bool = False


@dataclass(frozen=True)
class Argument:
    """What the command line takes by position."""

    help: str
    metavar: str
    many: bool = False


@dataclass(frozen=True)
class Declared:
    name: str
    kind: Any
    default: Any  # MISSING if it is required
    how: Option | Argument
    heading: str

    @property
    def flags(self) -> tuple[str, ...]:
        return getattr(self.how, "flags", ()) or (flag(self.name),)

    @property
    def help(self) -> str:
        shown = getattr(self.how, "default", "")
        if not shown and type(self.default) in (int, float, str):
            shown = str(self.default)
        return f"{self.how.help}  [default: {shown}]" if shown else self.how.help


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """A group of options. A command's own inherit from the groups that it takes."""

    heading: ClassVar[str] = "Options"

    @classmethod
    def declared(cls) -> Iterator[Declared]:
        """A class's own options, and then those of its bases."""
        defaults, seen = {field.name: field.default for field in fields(cls)}, set()
        for group in cls.__mro__:
            for name, hint in inspect.get_annotations(group).items():
                if get_origin(hint) is Annotated and name not in seen:
                    seen.add(name)
                    kind, how = get_args(hint)
                    yield Declared(name, kind, defaults[name], how, vars(group).get("heading", "Options"))

    def __post_init__(self) -> None:
        for each in self.declared():
            value, how = getattr(self, each.name), each.how
            if not isinstance(how, Option) or (value is None and each.default is None):
                continue
            if how.choices and value not in how.choices:
                raise InputError(f"{each.flags[-1]} is {value!r}. Choose one of {', '.join(how.choices)}.")
            if how.least is not None:
                whole_number(each.flags[-1], value, how.least)

    def part(self, group: type[Group]) -> Group:
        """That group alone. Its options that are not among these have their defaults."""
        return group(**{f.name: getattr(self, f.name) for f in fields(group) if hasattr(self, f.name)})

    def given(self) -> set[str]:
        """The options that differ from their defaults."""

        def differs(value: Any, default: Any) -> bool:
            if isinstance(value, list | tuple | dict):
                return bool(value)
            return value is not None if default is None else default is MISSING or value != default

        return {f.name for f in fields(self) if differs(getattr(self, f.name), f.default)}

    def named(self) -> set[str]:
        """The options that the caller wrote out, even at their defaults. `replace` and `part` forget."""
        return vars(self).get("_named", set()) | self.given()

    def defaulting_to(self, settings: Mapping[str, Any]) -> Self:
        """With these values for the options that the caller did not name."""
        return replace(self, **{name: settings[name] for name in settings.keys() - self.named()})

    @staticmethod
    def refuse(names: set[str], what: str, remedy: str = "Omit it.") -> None:
        if names:
            raise InputError(f"{flag(min(names))} does not apply to {what}. {remedy}")


def takes(options: Callable[P, Group]) -> Callable[[Callable[[Group], R]], Callable[P, R]]:
    """Make a function of one `Options` into a function of its fields, with their signature and help."""
    group: Any = options

    def decorate(function: Callable[[Group], R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> R:
            _refuse_unknown(set(keywords), [field.name for field in fields(group)])
            given = options(*arguments, **keywords)
            vars(given)["_named"] = {name for name, value in keywords.items() if value is not None}
            return function(given)

        call.__signature__ = _signature(group, function)  # type: ignore[attr-defined]
        call.__doc__ = _documented(group, function)
        return call

    return decorate


def _signature(group: type[Options], function: Callable[..., Any]) -> inspect.Signature:
    kinds = {each.name: each.kind for each in group.declared()}
    typed = [
        each.replace(annotation=kinds[name]) for name, each in inspect.signature(group).parameters.items()
    ]
    return inspect.Signature(typed, return_annotation=inspect.signature(function).return_annotation)


def _documented(group: type[Options], function: Callable[..., Any]) -> str:
    opening, rule, rest = (inspect.getdoc(function) or "").partition("\nReturns\n---")
    indent = " " * 4
    entries = (
        f"{each.name}\n{textwrap.fill(each.help, 100, initial_indent=indent, subsequent_indent=indent)}"
        for each in group.declared()
    )
    return "\n".join([opening.rstrip(), "", "Parameters", "----------", *entries, rule + rest])


def _refuse_unknown(given: set[str], known: Sequence[str]) -> None:
    if unknown := given.difference(known):
        name = min(unknown)
        if name in {field.name for field in fields(Deployment)}:
            remedy = f"Make the call in `with bigclust.connected({name}=...)`."
        elif close := difflib.get_close_matches(name, known, 1):
            remedy = f"Did you mean {close[0]!r}?"
        else:
            remedy = f"There are {', '.join(sorted(known))}."
        raise InputError(f"There is no option {name!r}. {remedy}")


@dataclass(frozen=True, eq=False)
class Deployment(Options):
    """`bigclust.connected` stands for these in Python, so every other function must know to refuse them."""

    heading = "Where the work runs"

    scheduler: Annotated[
        Location | None,
        Option(
            "An existing Dask scheduler, or its scheduler file.",
            "ADDRESS|FILE",
            "this machine",
            flags=("--scheduler", "--scheduler-file"),
        ),
    ] = None
    workers: Annotated[int | None, Option("Threads on this machine.", "N", "its cores", least=1)] = None
    memory: Annotated[str | None, Option("Memory in total on this machine, like 4GB.", "SIZE", "all")] = None
    _: KW_ONLY
    cluster: Annotated[
        Location | None,
        Option("Start the cluster that this YAML file describes: local, over SSH or on SLURM.", "FILE"),
    ] = None
    tls_ca_file: Annotated[
        Location | None, Option("The authority that signed the scheduler's certificate.", "FILE")
    ] = None
    tls_cert: Annotated[Location | None, Option("Your certificate for that scheduler.", "FILE")] = None
    tls_key: Annotated[
        Location | None, Option("Its key, unless that is in the certificate's file.", "FILE")
    ] = None
