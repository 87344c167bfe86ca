"""Evolving all the weights of a network, with no gradient."""
