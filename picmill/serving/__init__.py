"""A model behind HTTP. It takes any function that answers as a model does."""
