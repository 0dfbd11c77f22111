"""The Results step of the sidebar."""
