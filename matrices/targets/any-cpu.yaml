device: {kind: cpu}
source: Measured on x86-64 with torch 2.13.0. These benchmarks compile whole, and that does not depend on the processor.
targets:
  - {benchmark: layer_norm, case: {backend: inductor}, metric: graph_breaks, value: 0}
  - {benchmark: mlp_layer_norm_gelu, case: {backend: inductor}, metric: graph_breaks, value: 0}
  - {benchmark: call_overhead, case: {backend: inductor}, metric: graph_breaks, value: 0}
  - {benchmark: llama, case: {backend: inductor}, metric: graph_breaks, value: 0}
