runners:
  cpu: {labels: ubuntu-24.04, shards: 2}
benchmarks:
  - {what: ../layers.py, axes: {threads: 1}}
targets: targets
