"""Each setting, defined once for the command line, the panel and the Python API. Standard library only."""
