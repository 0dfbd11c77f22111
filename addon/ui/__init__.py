"""The user interface: properties, preferences, operators and panels. Operators leave the work to `steps`."""
