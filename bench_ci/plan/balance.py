"""Packs durations into shards so that the slowest ends early. All is in whole numbers, so every machine agrees."""

import heapq
import itertools

# Durations are rounded to this many steps in the best conceivable shard.
_STEPS = 20_000
_NEAR_ENOUGH = 1.01
_MOST_SPLITS = 5_000


def balance(seconds: list[float], count: int) -> list[list[int]]:
    """Positions in `seconds`, for each shard. None is empty unless there are fewer durations than shards."""
    millis = [round(1000 * one) + 1 for one in seconds]
    bound = max([-(-sum(millis) // count), *millis, 1])
    weights = [-(-one * _STEPS // bound) for one in millis]
    shards = _longest_first(millis, count)
    if max(sum(millis[item] for item in shard) for shard in shards) > _NEAR_ENOUGH * bound:
        _even_out_pairs(shards, weights)
    return shards


def _longest_first(weights: list[int], count: int) -> list[list[int]]:
    shards: list[list[int]] = [[] for _ in range(count)]
    loads = [(0, index) for index in range(count)]
    for item in sorted(range(len(weights)), key=lambda item: -weights[item]):
        load, index = loads[0]
        shards[index].append(item)
        heapq.heapreplace(loads, (load + weights[item], index))
    return shards


def _even_out_pairs(shards: list[list[int]], weights: list[int]) -> None:
    """Longest-first alone can be a third off. This splits two shards anew, slowest first, while that helps."""
    loads = [sum(weights[item] for item in shard) for shard in shards]
    settled: set[tuple[int, int]] = set()
    for _ in range(_MOST_SPLITS):
        order = sorted(range(len(shards)), key=lambda index: -loads[index])
        pairs = ((slow, fast) for place, slow in enumerate(order) for fast in order[:place:-1])
        pair = next(itertools.filterfalse(settled.__contains__, pairs), None)
        if pair is None:
            return
        slow, fast = pair
        items = shards[slow] + shards[fast]
        half = _lighter_half(items, weights)
        lighter = sum(weights[item] for item in half)
        if lighter > loads[fast]:
            shards[slow], shards[fast] = [item for item in items if item not in half], sorted(half)
            loads[slow], loads[fast] = loads[slow] + loads[fast] - lighter, lighter
            settled = {other for other in settled if slow not in other and fast not in other}
        settled.add(pair)


def _lighter_half(items: list[int], weights: list[int]) -> set[int]:
    """The subset that comes nearest to half of the total. Bit n of an entry of `sums` says that n can be made."""
    sums = [1]
    for item in items:
        sums.append(sums[-1] | sums[-1] << weights[item])
    half = (sums[-1].bit_length() - 1) // 2
    left = (sums[-1] & (2 << half) - 1).bit_length() - 1
    chosen = set()
    for item, without in zip(reversed(items), reversed(sums[:-1]), strict=True):
        if not without >> left & 1:
            chosen.add(item)
            left -= weights[item]
    return chosen
