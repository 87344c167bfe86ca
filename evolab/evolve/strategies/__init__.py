"""The evolution strategies, one in each file."""
