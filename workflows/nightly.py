"""Classify each night's defects, and raise an alarm when a night is unlike the run.

    python workflows/nightly.py RUN INBOX OUT

Every table in INBOX gets a folder in OUT, with a report and a rows.csv. Each night starts from the last,
so labels given in any folder count from the next night on. Cron can call this as often as it likes: a table
is done again only if it has changed. If its folder had labels by then, that is kept under another name.

The exit status is 0 if all is well, 2 if a table could not be read, and else 3 if there was an alarm.
"""

import os
import sys
import time
from pathlib import Path

import bigclust

QUIET = 3  # seconds without a change, after which a file counts as whole
QUIET_IN_MID_LINE = 600  # the same for text whose last line has no end
MOST_UNFAMILIAR = 0.05  # five times what is expected


def stamp(table):
    return f"{table.stat().st_size} {table.stat().st_mtime_ns}"


def is_whole(table):
    before, age = stamp(table), time.time() - table.stat().st_mtime
    time.sleep(min(QUIET, max(0, QUIET - age)))
    with table.open("rb") as file:
        file.seek(max(0, table.stat().st_size - 4))
        end = file.read().rstrip(b"\0")  # UTF-16 has a zero after the line's end.
    has_end = end.endswith(b"PAR1" if table.suffix == ".parquet" else (b"\n", b"\r"))
    return stamp(table) == before and (has_end or age > QUIET_IN_MID_LINE)


def is_done(table, night):
    record = night / "source.txt"
    return (night / "rows.csv").exists() and (not record.exists() or record.read_text() == stamp(table))


def set_aside(night):
    """Labels belong to the table as it was, so its folder stays and hands them on like an earlier night."""
    record = night / "source.txt"
    if (night / "labels.json").exists() and record.exists() and record.read_text():
        night.rename(night.with_name(f"{night.name}-before-{time.time_ns()}"))


def latest_folder(run, out, tonight):
    """The last night that is done, with the labels that earlier folders have been given since it began."""
    began = {
        path.parent: path.stat().st_mtime_ns
        for path in out.glob("*/source.txt")
        if path.read_text() and path.parent != tonight
    }
    *earlier, latest = [run, *sorted(began, key=began.get)]
    labelled = [folder for folder in earlier if (folder / "labels.json").exists()]
    if news := [each for each in labelled if (each / "labels.json").stat().st_mtime_ns >= began[latest]]:
        bigclust.label(latest, *news)
    return latest


def alarms(summary):
    for group in summary.new_groups:
        example = group.examples[0].id
        yield f"{group.size:,} defects are of a new kind (new_group {group.new_group}), such as {example}."
    share = summary.unfamiliar / max(1, summary.rows - summary.rows_skipped)
    if share > MOST_UNFAMILIAR and summary.unfamiliar >= 10:
        shifted = ", ".join(line.column for line in summary.columns[:5] if line.shifted) or "none"
        yield f"{share:.0%} of the defects are unfamiliar. Columns that shifted: {shifted}."
    for line in summary.clusters:
        if line.shifted and line.share > line.share_before and line.class_ in summary.serious:
            yield f"{line.class_} rose from {line.share_before:.2%} to {line.share:.2%} of the defects."


def classify(table, run, night):
    """Returns whether there was an alarm."""
    before, began = stamp(table), time.time_ns()
    set_aside(night)
    summary = bigclust.predict(latest_folder(run, night.parent, night), table, night, overwrite=True)
    (night / "source.txt").write_text("")  # A night that is cut short from here on is done again.
    bigclust.export(night, night / "rows.csv", overwrite=True)
    serious = summary.classification and summary.classification.serious_rows
    print(
        f"{table.name}: {summary.rows:,} defects, {summary.rows_skipped:,} set aside"
        + ("." if serious is None else f", {serious:,} serious.")
    )
    raised = list(alarms(summary))
    for alarm in raised:
        print(f"ALARM {table.name}: {alarm} See {night / 'report.html'}")
    (night / "source.txt").write_text(before)
    os.utime(night / "source.txt", ns=(began, began))  # A label given meanwhile is news to this night.
    return bool(raised)


run, inbox, out = map(Path, sys.argv[1:])
has_failed = has_alarm = False
for table in sorted([*inbox.glob("[!.]*.csv"), *inbox.glob("[!.]*.parquet")]):
    night = out / table.name.replace(".", "-")
    try:
        if is_done(table, night):
            continue
        if is_whole(table):
            has_alarm |= classify(table, run, night)
        else:
            print(f"{table.name}: still being written, and left for the next call.")
    except (bigclust.InputError, OSError) as error:
        print(f"FAILED {table.name}: {error}", file=sys.stderr)
        has_failed = True
if has_failed or has_alarm:
    sys.exit(2 if has_failed else 3)
