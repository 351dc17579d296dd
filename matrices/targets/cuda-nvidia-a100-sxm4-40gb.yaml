device: {kind: cuda, name: NVIDIA A100-SXM4-40GB}
source: >-
  The targets that PyTorch publishes in benchmarks/gpt_fast/generate.py (pytorch/pytorch, 08968448) for its own decoder.
  They were not measured with bench-ci. Only metrics that both define alike are here.
targets:
  - {benchmark: llama, case: {new_tokens: 200, backend: inductor, dtype: bfloat16, size: full, cuda_graphs: true}, exact: true, metric: token_per_sec, value: 94}
  - {benchmark: llama, case: {new_tokens: 200, backend: inductor, dtype: bfloat16, size: full, cuda_graphs: true}, exact: true, metric: memory_bandwidth, value: 1253, unit: GB/s}
  - {benchmark: llama, case: {new_tokens: 200, backend: inductor, dtype: int8, size: full, cuda_graphs: true}, exact: true, metric: token_per_sec, value: 144}
  - {benchmark: llama, case: {new_tokens: 200, backend: inductor, dtype: int8, size: full, cuda_graphs: true}, exact: true, metric: memory_bandwidth, value: 957, unit: GB/s}
  - {benchmark: mixtral, case: {new_tokens: 200, backend: inductor, dtype: int8, size: full, cuda_graphs: true}, exact: true, metric: token_per_sec, value: 175}
  - {benchmark: mixtral, case: {new_tokens: 200, backend: inductor, dtype: int8, size: full, cuda_graphs: true}, exact: true, metric: memory_bandwidth, value: 1130, unit: GB/s}
