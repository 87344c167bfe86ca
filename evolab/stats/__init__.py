"""Metrics, intervals and paired comparisons: arrays in, numbers out."""
