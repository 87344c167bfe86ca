"""Hyperparameter searches inside the training rows."""
