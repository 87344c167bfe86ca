"""Datasets: readers, named sets, the decode cache and the duplicate audit."""
