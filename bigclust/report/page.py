"""`report.html`. Its size depends on the clusters and classes, up to a limit, and not on the rows."""

from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np

from bigclust import __version__
from bigclust.images.views import data_url
from bigclust.report import plots
from bigclust.text import counted, figure, percent

_MOST_CLUSTERS, _MOST_THUMBNAILS, _MOST_CLASSES, _OPEN_CARDS = 2000, 450, 30, 24
_INDICES = {
    "silhouette": ("Silhouette", "higher"),
    "davies_bouldin": ("Davies-Bouldin", "lower"),
    "calinski_harabasz": ("Calinski-Harabasz", "higher"),
    "dunn": ("Dunn", "higher"),
    "c_index": ("C index", "lower"),
    "isolation": ("Isolation", "higher"),
    "generalized_dunn": ("Generalized Dunn", "higher"),
    "majority_vote": ("Majority vote", "higher"),
    "adjusted_rand": ("Adjusted Rand", "higher"),
    "normalized_mutual_info": ("Mutual information", "higher"),
}


@dataclass(frozen=True)
class Shown:
    values: np.ndarray
    clusters: np.ndarray
    classes: np.ndarray | None
    ids: np.ndarray
    unfamiliar: np.ndarray


def render(summary: Any, sample: Shown, _: Any, arrays: Any, thumbnails: Any) -> str:
    classes, linkage = sample.classes, arrays.get("linkage")
    summary = {
        "sweep": [],
        "indices": {},
        "far_groups": [],
        "moves": None,
        "runners_up": [],
        "rule": "",
        **summary,
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bigclust.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent, figure=figure, counted=counted, score=_score, colour=plots.colour
    )
    environment.filters["whole"] = "{:,}".format
    results = summary["classification"]
    held = results and results["held_out"]
    shown, points, variance = plots.projected(sample.values)
    figures = {
        "indices": _indices(summary),
        "map": plots.scatter(points, sample.clusters[shown], numbered=True),
        "class_map": None if classes is None else plots.scatter(points, classes[shown], numbered=False),
        "curve": held and held["serious"] and plots.precision_recall(held["serious"]),
        "tree": plots.dendrogram(linkage, summary["k"]) if linkage is not None and len(linkage) else None,
    }
    clusters = _clusters(summary)
    files = [e["file"] for c in clusters for own in c["examples"].values() for e in own if "file" in e]
    labelled = [line["labels"] for line in results["classes"]] if results else []
    return environment.get_template("report.html").render(
        summary=summary,
        results=results,
        held=held,
        clusters=clusters,
        figures=figures,
        map={"rows": len(shown), "variance": variance},
        shown_classes=sorted(np.argsort(np.negative(labelled), kind="stable")[:_MOST_CLASSES].tolist()),
        thumbnails={file: data_url(thumbnails[file]) for file in files if file in thumbnails},
        open_cards=_OPEN_CARDS,
        version=__version__,
    )


def _indices(summary: dict[str, Any]) -> list[dict[str, Any]]:
    sweep, ks = summary["sweep"], [line["k"] for line in summary["sweep"]]
    return [
        {
            "name": name,
            "title": _INDICES[name][0] if name in _INDICES else name,
            "better": _INDICES[name][1] if name in _INDICES else None,
            "plot": len(ks) > 1 and plots.by_k(ks, [line["indices"][name] for line in sweep], summary["k"]),
        }
        for name in dict.fromkeys([*_INDICES, *summary["indices"]])
        if name in summary["indices"]
    ]


def _clusters(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The most serious first, or else the largest."""
    profiles = {profile["cluster"]: profile for profile in summary["profiles"]}
    lines = sorted(summary["clusters"], key=lambda line: (-(line.get("seriousness") or 0), -line["size"]))
    return [line | profiles[line["cluster"]] | {"by": {}} for line in lines[:_MOST_CLUSTERS] if line["size"]]


def _score(score: dict[str, Any]) -> str:
    if score["kind"] == "undefined":
        return "undefined"
    low, value, high = ("∞" if score[end] is None else figure(score[end]) for end in ("low", "value", "high"))
    return {"exact": value, "estimate": f"{value} ({low} to {high})", "bounds": f"between {low} and {high}"}[
        score["kind"]
    ]
