"""The local stack: MinIO, a Prefect server and workers."""
