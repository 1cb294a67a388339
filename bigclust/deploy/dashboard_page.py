"""The HTML of the dashboard's page. It needs no other file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2

from bigclust.engine.progress import duration
from bigclust.engine.tracker import Status
from bigclust.text import counted, figure
from bigclust.validity.score import Score


@dataclass(frozen=True, kw_only=True)
class Job:
    """What the page shows of a job."""

    key: str
    client: str
    name: str
    started: str
    status: str = "running"
    message: str = ""  # why it failed, or where its results are
    progress: Status = field(default_factory=Status)
    steps: Mapping[str, Sequence[float]] = field(default_factory=dict)  # the SSE, by k
    sweep: Sequence[Mapping[str, object]] = ()  # as in summary.json

    @property
    def has_ended(self) -> bool:
        return self.status in ("finished", "failed", "stopped")


_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>bigclust</title>
<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">
<style>
body { font: 15px system-ui, sans-serif; margin: 1.5em 2em; color: #1c2530; overflow-wrap: anywhere }
section { border-top: 1px solid #dde2e7; margin-top: 1.5em }
h2 { font-size: 1.15em; font-weight: 600 }
h3, dt, .started { font-size: 1em; font-weight: 500; color: #56616d }
.failed .status { color: #b3261e } .finished .status { color: #1b6e3c }
dl { display: flex; flex-wrap: wrap; gap: .5em 3em } dd { margin: 0; font-size: 1.6em }
progress { width: 100%; max-width: 50em }
table { display: block; overflow-x: auto; border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .25em .6em; text-align: right; white-space: nowrap; border-bottom: 1px solid #dde2e7 }
polyline { fill: none; stroke: #1f6fb2; stroke-width: 1.5 }
#gone { background: #fdf3d7; padding: .5em 1em }
</style>
<h1>bigclust</h1>
<p id="gone" hidden>The scheduler has ended, or is out of reach. These are its last figures.</p>
<main>{{ jobs | safe }}</main>
<script>
// Only what differs is replaced, so that a selection and a scrolled table stay as they are.
function update(old, fresh) {
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  olds.slice(news.length).forEach(node => node.remove());
  news.forEach((node, at) => {
    if (!olds[at]) old.append(node);
    else if (olds[at].cloneNode().isEqualNode(node.cloneNode())) update(olds[at], node);
    else olds[at].replaceWith(node);
  });
}
const gone = document.getElementById("gone"), events = new EventSource("bigclust/events");
events.onerror = () => { gone.hidden = false };
events.onmessage = event => {
  const fresh = document.createElement("main");
  fresh.innerHTML = JSON.parse(event.data);
  update(document.querySelector("main"), fresh);
  gone.hidden = true;
};
</script>
"""

_JOBS = """<p>{{ counted(workers, "worker") }} · <a href="status">Dask's status page</a></p>
{% if not jobs %}<p>{{ "Starting." if workers else "Waiting for a worker to join." }}</p>{% endif %}
{% for job in jobs %}{% set runs = job.status == "running" %}<section>
<h2 class="{{ job.status }}">{{ job.name }}: <span class="status">{{ job.status }}</span></h2>
{% set now = job.progress %}<p class="started">Started {{ job.started }}
{{- ", and took " ~ duration(now.seconds_spent) if job.has_ended }}</p>
<p class="message">{{ job.message }}</p>
<div>{% if job.status != "finished" %}<dl>
<div><dt>Stage{% if now.stages %} {{ now.number }} of {{ now.stages }}{% endif %}</dt>
<dd class="stage">{{ now.stage or now.title }}</dd></div>
{% if not job.has_ended %}<div><dt>Time left{{ "" if now.stages else " in this stage" }}</dt><dd class="left">
{{- "about " ~ duration(now.seconds_left) if runs and now.seconds_left is not none else "-" }}</dd></div>
<div><dt>Rows per second</dt><dd class="rate">
{{- "{:,.0f}".format(now.rows_per_second) if runs and now.rows_per_second else "-" }}</dd></div>
{% if now.rows %}<div><dt>Rows so far</dt><dd>{{ "{:,}".format(now.rows) }}</dd></div>{% endif %}
{% endif %}</dl>
{% if runs %}<progress{{ {"value": now.fraction} | xmlattr }}></progress>{% endif %}
{% endif %}</div>
<div>{% if job.sweep %}<h3>Indices by k</h3><table class="indices">
<tr><th>k<th>SSE{% for name in job.sweep[0].indices %}<th>{{ name }}{% endfor %}
{% for line in job.sweep %}<tr><td>{{ line.k }}<td>{{ figure(line.inertia, 7) }}
{% for each in line.indices.values() %}<td>{{ score(each) }}{% endfor %}{% endfor %}
</table>{% endif %}</div>
<div>{# Where there was one step, the table above has it. #}
{% if job.steps and (not job.sweep or job.steps.values() | map("length") | max > 1) %}
<h3>SSE by step over all rows</h3><table class="steps">
<tr><th>k<th>steps<th>first<th>latest<th>
{% for k, sums in job.steps.items() %}<tr><td>{{ k }}<td>{{ sums | length }}
<td>{{ figure(sums[0], 7) }}<td>{{ figure(sums[-1], 7) }}
<td><svg width="160" height="20"><polyline points="{{ curve(sums) }}"/></svg>{% endfor %}
</table>{% endif %}</div>
</section>{% endfor %}"""


def _score(saved: Mapping[str, Any]) -> str:
    score = Score.from_json(saved)
    if score.kind == "estimate" and abs(score.value) < 0.001:  # Four decimals would hide it.
        return f"{score.value:.2g} ±{max(score.high - score.value, score.value - score.low):.2g}"
    return str(score)


def _curve(sums: Sequence[float]) -> str:
    known = list(filter(math.isfinite, sums)) or [0]
    low, height, width = min(known), max(known) - min(known) or 1, max(1, len(known) - 1)
    return " ".join(f"{160 * i / width:.1f},{19 - 18 * (y - low) / height:.1f}" for i, y in enumerate(known))


_HELPERS = {"counted": counted, "duration": duration, "figure": figure, "score": _score, "curve": _curve}
_page, _jobs = (jinja2.Template(text, autoescape=True) for text in (_PAGE, _JOBS))


def render_jobs(jobs: Sequence[Job], workers: int) -> str:
    return _jobs.render(jobs=jobs, workers=workers, **_HELPERS)


def render(jobs: Sequence[Job], workers: int) -> str:
    return _page.render(jobs=render_jobs(jobs, workers))
