"""Batches and training read and write on several threads. Each test has its own process, as it fails by crashing."""

import subprocess
import sys

import pytest

_ON_THREADS = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    futures = [pool.submit(run_task, index) for index in range(2000)]
print(*{str(future.exception()) for future in futures})
"""


def collect_thread_errors(code, directory):
    command = [sys.executable, "-c", code + _ON_THREADS]
    return subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def test_concurrent_damaged_reads(tmp_path):
    (tmp_path / "truncated.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 9 9 9\nencoding: raw\n\n")
    code = """
from pathlib import Path
from wholelung.io.images import read_scan
run_task = lambda index: read_scan(Path("truncated.nrrd"))
"""
    assert collect_thread_errors(code, tmp_path).startswith("The file cannot be read: it is truncated")


def test_concurrent_writes_to_full_disk(tmp_path):
    pytest.importorskip("resource", reason="this system cannot limit a file's size")
    code = """
import resource, wholelung
from pathlib import Path
from wholelung.results.case_files import CaseMetadata, write_case
from wholelung.results.case_images import CaseImages
from wholelung.results.case_record import build_case_record
result = wholelung.segment(wholelung.SAMPLE_CT)
record = build_case_record("", result)
images = CaseImages.from_result(result)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
run_task = lambda index: write_case(Path("out", str(index)), CaseMetadata(record), images, {})
"""
    assert collect_thread_errors(code, tmp_path).count("cannot be written") == 2000
