"""Where a worker runs: its process, environment, checkout, cores and container."""
