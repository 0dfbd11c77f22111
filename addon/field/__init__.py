"""A trained field as an object of the scene: in the viewport, and in renders."""
