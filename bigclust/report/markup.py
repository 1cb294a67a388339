"""The templates' environment, in which users' text stays text and shows as it was typed."""

import functools
import re
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from bigclust.causes.words import amount, to_the_minute
from bigclust.report.plots import colour
from bigclust.report.tables import cell
from bigclust.report.text import unusual
from bigclust.text import counted, figure, percent

# Hebrew, Arabic and their kin, and the marks that turn the direction of what follows.
_TURNED = (
    "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u200f\u202a-\u202e\U00010800-\U00010fff\U0001e800-\U0001efff"
)
_TURNED_RUN = re.compile(f"[{_TURNED}](?:[ _\u200c\u200d-]*[{_TURNED}])*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d")
_CLUSTER = re.compile(r"\b[Cc]luster (\d{1,9})\b")


def prose(text: str, cards: Collection[int] = ()) -> Markup:
    """A sentence with links to its clusters' cards, in which right-to-left words move no figure."""

    def link(found: re.Match[str]) -> str:
        return f'<a href="#cluster-{found[1]}">{found[0]}</a>' if int(found[1]) in cards else found[0]

    text = _TURNED_RUN.sub(r"<bdi>\g<0></bdi>", str(escape(text)))
    return Markup(_CLUSTER.sub(link, _DATE.sub(r'<span class="whole">\g<0></span>', text)))


def typed(name: object) -> Markup:
    """A name or an id, whole and in its own direction."""
    return Markup('<bdi class="typed">{}</bdi>').format(name)


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Beside Python's own bytecode. Compiling the templates takes ten times as long as filling them in."""

    def __init__(self) -> None:
        here = Path(__file__)
        settings = zlib.crc32(here.read_bytes() + jinja2.__version__.encode())
        super().__init__(str(here.with_name("__pycache__")), f"%s.{settings:x}.jinja")

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):  # An installation may be read-only.
            super().dump_bytecode(bucket)


@functools.cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("bigclust.report"),
        bytecode_cache=_CompiledTemplates(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(percent=percent, figure=figure, counted=counted, whole="{:,}".format, colour=colour)
    made.filters.update(
        prose=prose, typed=typed, minute=to_the_minute, amount=amount, cell=cell, unusual=unusual
    )
    made.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return made
