"""Slicer's translation function. `slicer-core`, on which the scene layer also runs, has none."""

__all__ = ["tr"]

try:
    from slicer.i18n import tr
except ModuleNotFoundError:
    tr = str
