"""Training outside evolab: exporting a study's fits, and importing their predictions."""
