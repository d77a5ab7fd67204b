"""A trained model with its preprocessing: from a picture's bytes to an answer, with no store."""
