"""Timing, memory measurement, data indexes and reporting for the benchmarks."""

import csv
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

lazy import psutil


def time_calls(*calls, duration=1.0, min_repeats=3):
    """Return each call's minimum time in seconds. Calls are interleaved, to equalize the load."""
    timings, start = [[] for _ in calls], time.perf_counter()
    while len(timings[0]) < min_repeats or time.perf_counter() - start < duration:
        for call_timings, call in zip(timings, calls, strict=True):
            call_start = time.perf_counter()
            call()
            call_timings.append(time.perf_counter() - call_start)
    return [min(call_timings) for call_timings in timings]


def time_once(call):
    return time_calls(call, duration=0, min_repeats=1)[0]


def run_python(*arguments):
    """Run Python; return the seconds elapsed, and the peak MB of it and of its largest child."""
    start, peak_memory = time.perf_counter(), {}
    parent = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    status = None
    while status is None:
        with suppress(psutil.NoSuchProcess):
            for process in (parent, *parent.children(recursive=True)):
                memory = process.memory_info().rss / 1e6
                peak_memory[process.pid] = max(peak_memory.get(process.pid, 0), memory)
        with suppress(psutil.TimeoutExpired):
            status = parent.wait(0.1 if time.perf_counter() - start < 8 else 0.5)
    if status:
        raise SystemExit(f"{arguments} exited with status {status}")
    elapsed = time.perf_counter() - start
    return elapsed, peak_memory.pop(parent.pid, 0), max(peak_memory.values(), default=0)


def run_zb3d(*arguments):
    return run_python("-m", "zb3d", *arguments)


def format_duration(seconds):
    return f"{seconds * 1e3:9.2f} ms" if seconds < 1 else f"{seconds:9.2f} s "


def print_timing(label, seconds, peer_seconds=None, peer_name="", note=""):
    comparison = ""
    if peer_seconds:
        peer_duration = format_duration(peer_seconds).strip()
        comparison = f"{peer_seconds / seconds:7.1f}x {peer_name} ({peer_duration})"
    print(f"{label:58}{format_duration(seconds)}{comparison}  {note}".rstrip(), flush=True)


def read_index(directory, split=None):
    """Return the rows of a data set's index.csv; those of one ``split``, if it is set."""
    with (directory / "index.csv").open() as file:
        return [row for row in csv.DictReader(file) if split in (None, row.get("split"))]


def run_sections(sections):
    """Run the sections named on the command line, after the data directory; by default, all."""
    for name in sys.argv[2:] or sections:
        print(name, flush=True)
        sections[name](Path(sys.argv[1]))
