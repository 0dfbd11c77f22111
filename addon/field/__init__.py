"""A trained field as a scene object, shown in viewports and in renders."""
