"""The options of votes, labels and refits."""

from click import option

from bigclust.cli.options import flag, together

serious = option(
    "--serious", metavar="CLASSES", multiple=True, help="The classes that count as serious defects."
)
voting = together(
    serious,
    option(
        "--holdout-by", metavar="COLUMN", help="Hold rows out together if they share this column's value."
    ),
)
starting = together(
    option("--m", type=float, help="For --method fuzzy: the fuzzifier, above 1."),
    option(
        "--min-cluster-size", type=int, metavar="N", help="For --method single: the fewest rows of a cluster."
    ),
    option(
        "--from",
        "from_run",
        metavar="RUN",
        help="Start from that run's centres and scaling; keep its numbers.",
    ),
    flag("--dry-run", "Only print the columns' roles and the reads, memory and disk that the run needs."),
)
labelling = together(
    serious,
    flag("--correct", "Let a new label hold over an earlier one, which stays on record."),
    option("--encoding", metavar="NAME", help="The encoding of a text file.  [default: utf-8]"),
)
