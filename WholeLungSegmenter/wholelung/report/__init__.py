"""Cohort statistics and the report of a results directory."""
