"""The settings, each defined once for the command line, the panel and the Python API.

The docstring under each setting is its `--help` text. The add-on imports these files, so they use only the standard
library.
"""
