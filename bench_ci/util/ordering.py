"""Orders runs whose times do not tell, by how a file lists each series."""

import heapq
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter


def agreed_order(count: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """The numbers below `count`, with the first of each pair before its second. Ascending where that leaves a choice,
    and throughout if the pairs contradict each other."""
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(count), ()))
    for earlier, later in pairs:
        sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError:
        return list(range(count))
    order, ready = [], sorted(sorter.get_ready())
    while ready:
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
        for number in sorter.get_ready():
            heapq.heappush(ready, number)
    return order
