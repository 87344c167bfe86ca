"""`evolab compare`: a study made up for the data and the time at hand."""
