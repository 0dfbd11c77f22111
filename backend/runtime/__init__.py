"""The infrastructure that every job uses: events, devices, kernels, threads and other processes."""
