"""The Backend panel. The add-on's preferences show the same controls."""
