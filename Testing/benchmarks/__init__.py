"""Run from Testing/, as in `python -m benchmarks.speed`. See docs/benchmarks.md."""
