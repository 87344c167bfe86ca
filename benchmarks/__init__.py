"""Benchmarks: each module times one job beside its peer."""
