"""What identifies a result: the store's keys, and the revisions that reports go by."""
