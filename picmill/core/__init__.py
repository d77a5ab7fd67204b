"""What every layer shares: the types of inputs and items, errors, hashes, progress, words and workers."""
