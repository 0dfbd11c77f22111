"""The maths that all fields share: rays, the scene space, metrics and optimisers."""
