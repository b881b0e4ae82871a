"""Each file in inside/ runs in a fresh Slicer. Slicer ships no pytest, so those use unittest."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from launch import SLICER, runInSlicer

INSIDE = Path(__file__).parent / "inside"

pytestmark = pytest.mark.skipif(not SLICER, reason="Slicer is not on PATH, and SLICER does not name it")


def run_suite(suite, directory):
    process = runInSlicer(INSIDE / "run_suite.py", directory, suite)
    assert process.returncode == 0, process.stdout
    assert re.search(r"Ran [1-9]\d* test", process.stdout), process.stdout
    assert "Traceback" not in process.stdout, process.stdout


@pytest.mark.usefixtures("data_directory")
def test_whole_study(tmp_path):
    run_suite("study.BeforeRestart", tmp_path)
    run_suite("study.AfterRestart", tmp_path)


@pytest.mark.parametrize("suite", sorted(path.stem for path in INSIDE.glob("panel_*.py")))
def test_panel(suite, tmp_path):
    run_suite(suite, tmp_path)
    if sys.platform != "win32":
        # One suite quits in mid-training.
        commands = subprocess.check_output(["ps", "-Aww", "-o", "args"], text=True)
        assert f"wholelung.worker {tmp_path}" not in commands
