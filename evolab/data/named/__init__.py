"""The public datasets that evolab knows by name."""
