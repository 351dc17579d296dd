"""Packs durations into shards so that the slowest ends early. All is in whole numbers, so every machine agrees."""

import heapq


def balance(seconds: list[float], count: int) -> list[list[int]]:
    """Positions in `seconds`, for each shard. None is empty unless there are fewer durations than shards."""
    millis = [round(1000 * one) + 1 for one in seconds]
    shards: list[list[int]] = [[] for _ in range(count)]
    loads = [(0, index) for index in range(count)]
    # The longest first, each to the shard that has the least so far.
    for item in sorted(range(len(millis)), key=lambda item: -millis[item]):
        load, index = loads[0]
        shards[index].append(item)
        heapq.heapreplace(loads, (load + millis[item], index))
    return shards
