"""Learners that train a convolutional network or adapt a pretrained one."""
