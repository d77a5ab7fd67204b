"""Networks that are trained, from scratch or from pretrained weights."""
