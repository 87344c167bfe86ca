"""What `evolab inspect` says and shows of a dataset."""
