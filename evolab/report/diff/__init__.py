"""What changed between two reports of a study, and whether the change may pass."""
