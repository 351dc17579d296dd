# yaml-language-server: $schema=schema.json
# For pull requests. Nothing runs until a label asks for it; bench/all asks for everything.
runners:
  x86:
    labels: ubuntu-24.04
    arch: x86_64
    shards: 2
    pr_labels: [bench/cpu, bench/x86]
  arm64:
    labels: ubuntu-24.04-arm
    arch: arm64
    shards: 2
    pr_labels: [bench/cpu, bench/arm64]
  cuda:
    labels: [self-hosted, linux, cuda]
    device: cuda
    image: cuda
    pr_labels: bench/cuda
  tpu:
    labels: [self-hosted, linux, tpu]
    device: tpu
    image: tpu
    pr_labels: bench/tpu

benchmarks:
  - what: micro
    runners: [x86, arm64]
    axes: {backend: [eager, inductor], threads: 1}
  - what: llm
    runners: [x86, arm64]
    select: [llama, mixtral]
    axes: {backend: [eager, inductor], threads: 1}

  - what: micro
    runners: cuda
    axes: {backend: [eager, inductor], dtype: bfloat16, cold_cache: true}
  - what: llm
    runners: cuda
    select: [llama, mixtral]
    axes: {backend: [eager, inductor], dtype: bfloat16}

  - what: micro
    runners: tpu
    axes: {backend: [xla-lazy, openxla], dtype: bfloat16}

targets: targets
