"""A generated contest portal to try the pipeline on."""
