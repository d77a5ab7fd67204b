"""Keras, its backend and the hardware under it."""
