"""What vlashift keeps on disk: the cache, checkpoints and pretrained models, and the bounded reading of files."""
