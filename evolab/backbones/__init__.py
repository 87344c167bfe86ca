"""Pretrained networks: their weights, preprocessing, cached features and a linear head."""
