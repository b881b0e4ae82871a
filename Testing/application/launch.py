"""Starts the real Slicer application with the module as CMake packages it."""

import os
import shutil
import subprocess
import sys

import package

SLICER = os.environ.get("SLICER") or shutil.which("Slicer")


def runInSlicer(script, directory, *arguments):
    """`directory` receives the module, and is the script's working directory."""
    needsScreen = sys.platform == "linux" and not os.environ.get("DISPLAY")
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1600x1000x24"] if needsScreen else []
    options = ["--no-splash", "--testing", "--additional-module-paths", package.install_module(directory / "module")]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["SLICER_BACKGROUND_THREAD_PRIORITY"] = "0"  # By default, Slicer lowers its whole process's priority.
    environment["TMPDIR"] = str(directory)  # A worker's command line then shows which Slicer started it.
    return subprocess.run(
        [*screen, SLICER, *options, "--python-script", script, *arguments],
        cwd=directory,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=1200,
    )
