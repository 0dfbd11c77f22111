"""What the user sees: properties, preferences, operators and panels. The work is in `steps`."""
