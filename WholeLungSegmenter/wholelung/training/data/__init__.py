"""Discovery, splitting, caching and batching of training data."""
