"""scikit-learn classifiers for images, and their registry."""
