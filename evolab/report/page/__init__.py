"""Putting the sections together as a README, with its plots, and for a terminal."""
