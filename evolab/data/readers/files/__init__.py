"""The files of a dataset: where they lie, which are left out, and which of them a sheet means."""
