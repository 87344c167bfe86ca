"""Whether a stored report is unedited and still true, and rendering it again."""
