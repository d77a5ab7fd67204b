"""Training, prediction and export. Knows nothing of the store or of Prefect, and starts Keras only when it must."""
