"""Architectures, batched augmentation and the training loop."""
