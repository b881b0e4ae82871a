"""The module as CMake packages it."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULE = ROOT / "WholeLungSegmenter"


def get_listed_files(section):
    lines = re.search(rf"^  {section}\n((?:    .+\n)+)", (MODULE / "CMakeLists.txt").read_text(), re.MULTILINE)
    return set(lines[1].split())


def install_module(directory):
    for name in get_listed_files("SCRIPTS") | get_listed_files("RESOURCES"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(MODULE / name, directory / name)
    return directory
