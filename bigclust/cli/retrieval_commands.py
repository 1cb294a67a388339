"""The commands that find similar rows, and say which features find them best."""

from typing import Any

import click

from bigclust.cli import options, text
from bigclust.cli.cluster_options import cluster
from bigclust.cli.running import show, working

_ROUND_SHOWN, _MOST_CLASSES_SHOWN = 15, 40


class _WithLists(click.Command):
    """Reads `--like a b` as `--like a --like b`. Click's own options take a fixed number of values."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelt: list[str] = []
        listing = None
        for word in args:
            if spelt and spelt[-1] == listing:
                pass  # The option's first value, even if it begins with a dash.
            elif word.startswith("-"):
                name = word.partition("=")[0]
                listing = name if name in ("--like", "--unlike") else None
            elif listing:
                spelt.append(listing)
            spelt.append(word)
        return super().parse_args(ctx, spelt)


@click.command(cls=_WithLists, options_metavar="")
@click.argument("data", metavar="DATA --like ID... [OPTIONS]")
@click.option("--like", metavar="ID...", multiple=True, required=True, help="Ids, row numbers or new images.")
@click.option("--unlike", metavar="ID...", multiple=True, help="Examples of what you do not want.")
@click.option("-n", type=click.IntRange(1), metavar="N", help="How many rows to show.  [default: 20]")
@options.columns
@options.space
@options.gaps
@options.seed
@cluster
@options.as_json
def search(data: str, as_json: bool, **given: Any) -> None:
    """Show the rows of DATA that are most like some examples."""
    with working(given, on_cluster=False) as settings:
        from bigclust.pipeline.search import Search

        asked = {name: settings.pop(name) for name in ("like", "unlike", "n") if name in settings}
        with Search(data, **settings) as searching:
            searching.next(**asked)
    show(searching.summary, as_json, of_search)


@click.command()
@click.argument("data")
@options.out("A folder for the plots and the summary.  [default: no plots]", required=False)
@click.option(
    "--queries",
    type=click.IntRange(1),
    metavar="N",
    help="Queries for accuracy and precision.  [default: all up to 5000 rows, else 2000]",
)
@click.option("--trials", type=click.IntRange(1), metavar="N", help="Searches to simulate.  [default: 300]")
@options.columns
@options.space
@options.gaps
@options.seed
@cluster
@options.as_json
def compare(data: str, as_json: bool, **given: Any) -> None:
    """Say which feature groups of DATA classify and retrieve its known classes best."""
    with working(given) as settings:
        from bigclust.pipeline.compare import compare

        summary = compare(data, **settings)
    show(summary, as_json, of_comparison)


def of_search(summary: dict[str, Any]) -> str:
    lines = [{name: _one_line(value) for name, value in line.items()} for line in summary["results"]]
    head = [name for name in (lines[0] if lines else ()) if name != ("row" if summary["id_column"] else "id")]
    table = (
        text.table(head, [[line[name] for name in head] for line in lines]) if lines else "No row is left."
    )
    return "\n".join([*text.introduction(summary), "", table])


def _one_line(value: Any) -> Any:
    """Row numbers go without separators, so that they can be pasted after --like."""
    return value if value is None or isinstance(value, float) else str(value).replace("\n", "\\n")


def of_comparison(summary: dict[str, Any]) -> str:
    whole, smallest = summary["groups"]["all"], summary["smallest_sufficient"]
    sets = sorted((summary["groups"] | summary["combinations"]).items(), key=lambda s: len(s[1]["groups"]))
    head = ["accuracy", "precision", "average precision", "recall", "without feedback"]
    by_set = [
        [f"{'*' * (own['groups'] == smallest)} {name}", *_figures(own), own["easiest"], own["hardest"]]
        for name, own in sets
    ]
    classes = sorted(whole["classes"].items(), key=lambda entry: entry[1]["average_precision"] or 0)
    by_class = [[name, own["rows"], *_figures(own)] for name, own in classes[:_MOST_CLASSES_SHOWN]]
    rest = len(classes) - len(by_class)
    lines = [
        *text.introduction(summary | {"groups": summary["scaling"]}),
        "",
        f"Accuracy is that of the nearest other row, and precision that of the first {summary['results']}. "
        f"Recall is after {_ROUND_SHOWN} rounds of {summary['results']}. ± is a 95% interval.",
        text.table(["groups", *head, "easiest", "hardest"], by_set),
        f"* The smallest set that is not significantly less accurate than all: {', '.join(smallest)}.",
        "",
        "With all the groups, hardest class first:",
        text.table(["class", "rows", *head], by_class),
        *[f"and {rest:,} more classes; --json lists them all."] * (rest > 0),
        "",
        f"Plots: {', '.join(summary['plots'])}." if "plots" in summary else "Pass -o FOLDER for the plots.",
    ]
    return text.printable("\n".join(lines))


def _figures(own: dict[str, Any]) -> list[str]:
    def cell(name: str) -> str:
        value, error = (
            figure[_ROUND_SHOWN - 1] if isinstance(figure, list) else figure
            for figure in (own[name], own.get("errors", {}).get(name))
        )
        return "-" if value is None else f"{value:.3f}" + (f"±{error:.3f}" if error else "")

    return list(
        map(cell, ["accuracy", "precision", "average_precision", "recall", "recall_without_feedback"])
    )


COMMANDS = [search, compare]
