"""Datasets: readers, named sets, the decode cache, the audit, splits and class balance."""
