"""A report folder: its files, where it goes, and writing it safely."""
