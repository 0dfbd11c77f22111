"""The Train step of the sidebar."""
