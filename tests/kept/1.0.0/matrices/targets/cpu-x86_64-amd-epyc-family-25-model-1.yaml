device: {kind: cpu, arch: x86_64, name: AMD EPYC (family 25 model 1)}
probes: {bandwidth@1: 21.7, interpreter: 16.6, matmul_float32@1: 95.5}
targets:
  - {benchmark: gemv, case: {width: 256, threads: 1}, exact: true, metric: latency, value: 8.64, unit: µs, tolerance: 10%}
  - {benchmark: scale, case: {threads: 1}, exact: true, metric: latency, value: 4.23, unit: µs, tolerance: 10%}
  - {benchmark: pad, case: {threads: 1}, exact: true, metric: latency, value: 10.9, unit: µs, tolerance: 10%}
