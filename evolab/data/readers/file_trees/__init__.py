"""The files of a dataset: where they lie, which are left out, and what their paths and sheets say of them."""
