"""Metrics and the scan range."""
