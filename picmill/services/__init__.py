"""A local stack as commands find it: its folder, its MinIO and the processes that are kept running."""
