"""Timing contenders in processes of their own, so that their thread pools never meet."""

import json
import multiprocessing
import statistics
import time
import warnings
from pathlib import Path

RESULTS = Path(__file__).parent / "data" / "results"


def timed(run, warm_up, judge=lambda result: None, patience=None, repeats=1):
    """(median seconds, judge(result)), or None if a run outlasts `patience` seconds or cannot be done."""

    def child(pipe):
        warnings.simplefilter("ignore")
        warm_up()
        times = []
        for _ in range(repeats):
            pipe.send(None)
            start = time.perf_counter()
            result = run()
            times.append(time.perf_counter() - start)
            pipe.send(None)
        pipe.send((sorted(times)[len(times) // 2], judge(result)))

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=child, args=(theirs,))
    process.start()
    theirs.close()
    try:
        for _ in range(repeats):
            ours.recv()
            if not ours.poll(patience):
                return None
            ours.recv()
        return ours.recv()
    except EOFError:
        raise RuntimeError("a contender failed; its traceback is above") from None
    finally:
        process.kill()
        process.join()


def in_turns(jobs, repeats, before=lambda: None):
    """For each job: its median seconds, its peak MiB and its result. Taking turns evens out any drift."""

    def with_peak(result):
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024, result

    rounds = [[timed(job, before, with_peak) for job in jobs.values()] for _ in range(repeats)]
    return {
        name: (statistics.median(s for s, _ in runs), max(peak for _, (peak, _) in runs), runs[0][1][1])
        for name, runs in zip(jobs, zip(*rounds, strict=True), strict=True)
    }


def record(name, measure, reuse=False):
    """Measure and keep the result; with `reuse`, take the kept one if there is one."""
    path = RESULTS / f"{name.replace(' ', '_')}.json"
    if not (reuse and path.exists()):
        result = measure()
        RESULTS.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def table_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table_head(*titles):
    print()
    table_row(*titles)
    table_row(*["---"] * len(titles))
