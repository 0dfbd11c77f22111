"""The Dataset step of the sidebar."""
