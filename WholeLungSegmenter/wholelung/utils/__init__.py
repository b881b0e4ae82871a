"""Filesystem, CSV and progress utilities."""
