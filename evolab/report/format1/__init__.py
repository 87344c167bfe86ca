"""Reading and checking reports of format 1."""
