"""Batches, and the results directory that they write."""
