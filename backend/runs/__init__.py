"""The run folder that training writes, in today's format and in older ones."""
