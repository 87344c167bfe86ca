"""Finding images that show one scene: altered copies, and further shots of one object."""
