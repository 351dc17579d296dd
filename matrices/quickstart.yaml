# yaml-language-server: $schema=schema.json
# A few kernels and one model, eager and compiled, in under three minutes on two cores.
runners:
  cpu:
    labels: ubuntu-24.04
    device: cpu

benchmarks:
  - what: micro
    # One thread, so that a target means the same however many cores the machine has.
    axes: {backend: [eager, inductor], threads: 1}
    exclude:
      - {benchmark: [gemv, gather_gemv, matmul, attention], backend: inductor}
  - what: llm
    select: llama
    axes: {backend: [eager, inductor], threads: 1}

targets: targets
