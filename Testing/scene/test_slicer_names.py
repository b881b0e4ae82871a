"""mypy has no types for Slicer, and no test runs the download behind the Install button."""

import re

import slicer.util

from package import MODULE


def test_used_slicer_utilities_exist():
    source = "".join(path.read_text(encoding="utf-8") for path in MODULE.rglob("*.py"))
    names = set(re.findall(r"slicer\.util\.(\w+)", source))
    assert names
    assert {name for name in names if not hasattr(slicer.util, name)} == set()
