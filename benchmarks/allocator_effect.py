"""How much rounds of identical code differ under glibc's defaults and ours: python benchmarks/allocator_effect.py"""

import os
import statistics

from planted.unchanged import rounds_of_each_kernel

ROUNDS = 12


def show(allocator: str) -> None:
    for kernel, rounds in rounds_of_each_kernel(ROUNDS, totals=False, keywords=["memory_"]).items():
        typical = [one.typical for one in rounds]
        print(f"{allocator} {kernel}: deviation {statistics.stdev(typical):.1%}, mean {statistics.fmean(typical):+.1%}")


if __name__ == "__main__":
    show("ours")
    os.environ["GLIBC_TUNABLES"] = ""
    show("glibc's")
