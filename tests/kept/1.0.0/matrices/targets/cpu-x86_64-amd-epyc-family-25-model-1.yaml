device: {kind: cpu, arch: x86_64, name: AMD EPYC (family 25 model 1)}
probes: {bandwidth@1: 12.7, interpreter: 16.6, matmul_float32@1: 49.7}
targets:
  - {benchmark: gemv, case: {width: 256, threads: 1}, exact: true, metric: latency, value: 16.4, unit: µs, tolerance: 13%}
  - {benchmark: scale, case: {threads: 1}, exact: true, metric: latency, value: 8.22, unit: µs, tolerance: 17%}
  - {benchmark: pad, case: {threads: 1}, exact: true, metric: latency, value: 12.5, unit: µs, tolerance: 100%}
