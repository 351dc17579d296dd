#!/usr/bin/env bash
# Hands over to the bootstrap, under the first Python on PATH that the lock has wheels for, or else a newer one.
for fitting in '(3, 10) <= sys.version_info < (3, 15) and not sys.abiflags' '(3, 10) <= sys.version_info'; do
    for python in python3 python python3.{14,13,12,11,10}; do
        if "$python" -I -c "import sys; sys.exit(not ($fitting))" 2>/dev/null; then
            exec "$python" -I "$(dirname "$0")/../../../bench_ci/github/bootstrap.py"
        fi
    done
done
echo "::error::bench-ci needs Python 3.10 or later on PATH. Run actions/setup-python first."
exit 2
