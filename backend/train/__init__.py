"""The training loop, its time budget and its monitoring."""
