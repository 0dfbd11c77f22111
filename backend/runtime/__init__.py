"""What every job runs on: events, devices, kernels, threads and other processes."""
