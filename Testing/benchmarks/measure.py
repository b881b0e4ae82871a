"""Timing, memory measurement and Markdown output for the benchmarks."""

import ctypes
import re
import statistics
import time
from pathlib import Path

MAX_REPEATS = 7


def time_once(function):
    """Return the duration of one call in seconds."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def time_median(function, repeats=MAX_REPEATS):
    """Return the median duration in seconds, after one warm-up call."""
    function()
    return statistics.median(time_once(function) for _ in range(min(repeats, MAX_REPEATS)))


def measure_memory_mb(function):
    """Return how far the process's resident memory rises during one call. Linux only."""

    def read_status_mb(name):
        return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    ctypes.CDLL(None).malloc_trim(0)  # Otherwise the reuse of freed memory would not be counted.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    initial_mb = read_status_mb("VmRSS")
    function()
    return read_status_mb("VmHWM") - initial_mb


def measure_cost(function, repeats=MAX_REPEATS):
    """Return a table cell with the time and the memory of a call."""
    return f"{time_median(function, repeats):.3f} s, {measure_memory_mb(function):.0f} MB"


def print_time(name, seconds, remark=""):
    print_row(name, (f"{seconds:.3f} s", remark))


def print_row(name, cells):
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_header(name, *cells):
    print()
    print_row(name, cells)
    print_row("---", ["---"] * len(cells))
