"""Storage on a local folder or S3: immutable objects and a few small pointers."""
