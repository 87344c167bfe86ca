"""How often the intervals hold the truth, and how wide they are, with real learners on real images."""
