"""One job for each command other than `train` and `serve`. A job is a generator of events."""
