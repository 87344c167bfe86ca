"""Learners that combine other learners."""
