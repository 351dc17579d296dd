# Which benchmarks run where. Paths are relative to this file.
runners:
  cpu:
    labels: ubuntu-24.04
    device: cpu
  # A runner with `pr_labels` joins a pull request only when it has one of them, or bench/all.
  # cuda:
  #   labels: [self-hosted, cuda]
  #   device: cuda
  #   pr_labels: bench/cuda

benchmarks:
  - what: ../benchmarks
    axes:
      backend: [eager] # add inductor to measure torch.compile too
