"""Radiographs computed from a CT."""
