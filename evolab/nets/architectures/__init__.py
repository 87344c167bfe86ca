"""The network architectures, one in each file."""
