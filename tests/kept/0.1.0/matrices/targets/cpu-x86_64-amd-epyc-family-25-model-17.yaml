device: {kind: cpu, arch: x86_64, name: AMD EPYC (family 25 model 17)}
probes: {bandwidth@1: 5.48, interpreter: 10.8, matmul_float32@1: 18.9}
targets:
  - {benchmark: gemv, case: {width: 256, threads: 1}, exact: true, metric: latency, value: 34.5, unit: µs, tolerance: 56%}
  - {benchmark: scale, case: {threads: 1}, exact: true, metric: latency, value: 19.5, unit: µs, tolerance: 100%}
  - {benchmark: pad, case: {threads: 1}, exact: true, metric: latency, value: 42.5, unit: µs, tolerance: 50%}
