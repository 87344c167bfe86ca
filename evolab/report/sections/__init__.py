"""One file a section of the README, with its numbers, words, table and plot. `page/readme.py` orders them."""
