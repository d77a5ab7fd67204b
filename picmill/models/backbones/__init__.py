"""Pretrained networks: their weights, their Keras form, and the features that they give."""
