"""Where trials run: worker processes, Ray, and the work that trials share."""
