"""The options of votes and labels."""

from bigclust.cli.options import flag, option, together, under

_vote = under("Votes, from --truth or from later labels")
_SERIOUS = "The classes that count as serious defects."

voting = together(
    _vote("--serious", metavar="CLASSES", multiple=True, help=_SERIOUS),
    _vote("--holdout-by", metavar="COLUMN", help="Hold rows out together if they share this column's value."),
)
labelling = together(
    option("--serious", metavar="CLASSES", multiple=True, help=_SERIOUS),
    flag("--correct", "Let a new label hold over an earlier one, which stays on record."),
    option("--encoding", metavar="NAME", help="The encoding of a text file.  [default: utf-8]"),
)
