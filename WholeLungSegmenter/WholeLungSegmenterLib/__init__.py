"""The part of the extension that knows Slicer."""
