"""Discovery, naming and grouping of the inputs of a batch or a training run."""
