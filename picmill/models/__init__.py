"""Training, prediction and export, from arrays and with Keras 3 alone."""
