"""picmill: from pictures on the web or a disk to a Keras model and a score that can be trusted."""
