"""The training images in memory, what is inferred from them, and the batches that are drawn from them."""
