"""The HTML of the dashboard's page. It needs no script and no other file."""

from typing import Any

import jinja2

from bigclust.engine.progress import duration

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="2"><title>bigclust</title>
<link rel="icon" href="data:,">
<style>
body { font: 15px system-ui, sans-serif; margin: 1.5em 2em; color: #1c2530 }
h2, h3, dt { font-size: 1em; font-weight: 500; color: #56616d }
dl { display: flex; gap: 3em } dd { margin: 0; font-size: 1.6em }
progress { width: 100%; max-width: 50em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .25em .8em; text-align: right; border-bottom: 1px solid #dde2e7 }
polyline { fill: none; stroke: #1f6fb2; stroke-width: 1.5 }
</style>
<h1>bigclust</h1>
<p>{{ workers }} worker{{ "s" * (workers != 1) }} · <a href="status">Dask's status page</a></p>
{% for job in jobs %}<section>
<h2>Started {{ job.started }}: <span class="status">{{ job.status }}</span></h2>
<dl>
<div><dt>Stage</dt><dd class="stage">{{ job.stage }}</dd></div>
<div><dt>Rows per second</dt>
<dd class="rate">{{ "{:,.0f}".format(job.rows_per_second) if job.rows_per_second else "-" }}</dd></div>
<div><dt>Time left in this stage</dt><dd class="left">
{{- duration(job.seconds_left) if job.status == "running" and job.seconds_left is not none else "-" -}}
</dd></div>
</dl>
<progress value="{{ job.fraction }}"></progress>
{% if job.sweep %}<h3>Indices by k</h3><table class="indices">
<tr><th>k<th>SSE{% for name in job.sweep[0].indices %}<th>{{ name }}{% endfor %}
{% for line in job.sweep %}<tr><td>{{ line.k }}<td>{{ number(line.inertia, 7) }}
{% for each in line.indices.values() %}<td>{{ score(each) }}{% endfor %}{% endfor %}
</table>{% endif %}
{% if job.steps %}<h3>SSE by step over all rows</h3><table class="steps">
<tr><th>k<th>steps<th>first<th>latest<th>
{% for k, sums in job.steps.items() %}<tr><td>{{ k }}<td>{{ sums | length }}
<td>{{ number(sums[0], 7) }}<td>{{ number(sums[-1], 7) }}
<td><svg width="160" height="20"><polyline points="{{ curve(sums) }}"/></svg>{% endfor %}
</table>{% endif %}
</section>{% endfor %}
"""


def _number(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else f"{value:.{digits}g}"


def _score(score: dict[str, Any]) -> str:
    if score["kind"] == "bounds":
        return f"[{_number(score['low'], 3)}, {_number(score['high'], 3)}]"
    if score["kind"] == "estimate":
        return (
            f"{score['value']:.3f} ± {max(score['high'] - score['value'], score['value'] - score['low']):.3f}"
        )
    return _number(score["value"])


def _curve(sums: list[float | None]) -> str:
    known = [each for each in sums if each is not None] or [0]
    low, height, width = min(known), max(known) - min(known) or 1, max(1, len(known) - 1)
    return " ".join(f"{160 * i / width:.1f},{19 - 18 * (y - low) / height:.1f}" for i, y in enumerate(known))


_TEMPLATE = jinja2.Template(_PAGE, autoescape=True)


def render(jobs: list[dict[str, Any]], workers: int) -> str:
    helpers = {"duration": duration, "number": _number, "score": _score, "curve": _curve}
    return _TEMPLATE.render(jobs=jobs, workers=workers, **helpers)
