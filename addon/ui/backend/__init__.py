"""The Backend panel, which the preferences show too."""
