"""What in a dataset could make a result flatter it."""
