# yaml-language-server: $schema=schema.json
# Every night, on machines of our own. `shards` serves until the store has durations for `shard_time`.
runners:
  x86-metal:
    labels: [self-hosted, linux, x64, metal]
    arch: x86_64
    image: cpu-models
    pin: true
    shards: 4
    shard_time: 45m
  arm64-metal:
    labels: [self-hosted, linux, arm64, metal]
    arch: arm64
    image: cpu-models
    pin: true
    shards: 4
    shard_time: 45m
  cuda:
    labels: [self-hosted, linux, cuda]
    device: cuda
    image: cuda-models
    shards: 4
    shard_time: 45m
  tpu:
    labels: [self-hosted, linux, tpu]
    device: tpu
    image: tpu-models
    shards: 2
    shard_time: 45m

benchmarks:
  - what: micro
    runners: [x86-metal, arm64-metal, cuda]
    axes: &compiled {backend: [eager, inductor], size: full, dtype: [float32, bfloat16]}
    include: [{backend: inductor, dtype: int8}]
    timeout: 20m
  - what: science
    runners: [x86-metal, arm64-metal, cuda]
    axes: {backend: [eager, inductor], size: full}
  - what: huggingface
    runners: [x86-metal, arm64-metal, cuda]
    axes: *compiled
    timeout: 30m
  - what: timm
    runners: [x86-metal, arm64-metal, cuda]
    axes: *compiled
    timeout: 30m

  - what: distributed
    runners: [x86-metal, arm64-metal]
  - what: llm
    runners: [x86-metal, arm64-metal]
    axes: {backend: [eager, inductor], dtype: [float32, bfloat16, int8]}
  # The cases that have published targets on an A100.
  - what: llm
    runners: cuda
    select: [llama, mixtral]
    axes: {backend: inductor, size: full, cuda_graphs: true, dtype: [bfloat16, int8]}
    exclude: [{benchmark: mixtral, dtype: bfloat16}]
    timeout: 1h
  - what: huggingface
    runners: cuda
    axes: &training {backend: inductor, size: full, dtype: amp, mode: training}
    timeout: 30m
  - what: timm
    runners: cuda
    axes: *training
    timeout: 30m

  - what: micro
    runners: tpu
    axes: &xla {backend: [xla-lazy, openxla], size: full, dtype: bfloat16}
  - what: huggingface
    runners: tpu
    axes: *xla
    timeout: 30m
  - what: timm
    runners: tpu
    axes: *xla
    timeout: 30m

targets: targets
