"""Protocols: how the rows are split, and with which seeds."""
