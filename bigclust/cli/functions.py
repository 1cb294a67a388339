"""The commands as Python functions, whose summaries print as the commands do."""

import functools
import html
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from bigclust.cli import plan_text, retrieval_text, text

# Each function's place in `bigclust.commands`, and its summary as text.
_FUNCTIONS: dict[str, tuple[str, Callable[..., str]]] = {
    "compare": ("compare", retrieval_text.of_comparison),
    "demo": ("demo", text.of_run),
    "ingest_data": ("ingest", text.of_store),
    "label": ("label", text.of_labelling),
    "predict": ("predict", text.of_prediction),
    "run": ("run", text.of_run),
    "score": ("score", text.of_scores),
}


class Summary(dict[str, Any]):
    """What `--json` prints, as a dictionary that shows itself as the command's text."""

    def __init__(self, content: dict[str, Any], shown: str) -> None:
        super().__init__(content)
        self._shown = shown

    def __repr__(self) -> str:
        return self._shown

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre; overflow-x: auto">{html.escape(self._shown)}</pre>'


def search(data: Any, like: Any, unlike: Any = (), n: int = 20, **options: Any) -> Summary:
    """The `n` rows most like the examples, as the summary's `results`.

    Examples are ids, row numbers or paths of new images, and the options are those of `bigclust search`.
    `bigclust.Search` gives DataFrames, and keeps its feedback from round to round.
    """
    from bigclust.commands.search import Search
    from bigclust.errors import InputError

    if options.get("seed") and not options.get("sample") and options.get("scale") != "robust":
        raise InputError("--seed is for --sample and --scale robust: a search is not random. Omit it.")
    with Search(data, **options) as searching:
        searching.next(like, unlike, n)
    return Summary(searching.summary, retrieval_text.of_search(searching.summary))


def __getattr__(name: str) -> Callable[..., Summary]:
    """Made on first use, so that each function loads only what it needs."""
    if name not in _FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _with_text(name)


@functools.cache
def _with_text(name: str) -> Callable[..., Summary]:
    home, as_text = _FUNCTIONS[name]
    plain = getattr(importlib.import_module(f"bigclust.commands.{home}"), home)

    @functools.wraps(plain)
    def function(*arguments: Any, **keywords: Any) -> Summary:
        summary = plain(*arguments, **keywords)
        if keywords.get("dry_run"):
            return Summary(summary, plan_text.of_plan(summary))
        if as_text is not text.of_run:
            return Summary(summary, as_text(summary))
        call = inspect.signature(plain).bind(*arguments, **keywords)
        call.apply_defaults()
        return Summary(summary, as_text(summary, call.arguments["out"]))

    function.__module__, function.__name__, function.__qualname__ = "bigclust", name, name
    return function
