"""One kind of source a file. Each gives rows of file, label, split and group."""
