"""The compiler's own small algorithms, against the library's or the plain definition."""

import bisect
import heapq
import random

import pytest

from wavesmith import ordered
from wavesmith.analysis.call_graph import Totals, closure, components


@pytest.mark.parametrize("seed", range(5))
def test_sorted_lists_and_heaps(seed):
    draw = random.Random(seed)
    ours, theirs = [], []
    for _ in range(300):
        number = draw.randint(-20, 20) << draw.choice([0, 0, 70])
        numbers = sorted(theirs)
        assert ordered.bisect_left(numbers, number) == bisect.bisect_left(numbers, number)
        assert ordered.bisect_right(numbers, number) == bisect.bisect_right(numbers, number)
        if theirs and draw.random() < 0.4:
            assert ordered.heappop(ours) == heapq.heappop(theirs)
        else:
            ordered.heappush(ours, number)
            heapq.heappush(theirs, number)


@pytest.mark.parametrize("seed", range(20))
def test_components_and_totals_follow_from_what_reaches_what(seed):
    draw = random.Random(seed)
    names = [str(n) for n in range(14)]
    edges = {name: draw.sample(names, draw.randint(0, 2)) for name in names}
    reach = {name: set(closure([name], edges.get)) for name in names}
    seen = set()
    for component in components(names, edges.get, {}):
        first = component[0]
        assert set(component) == {each for each in reach[first] if first in reach[each]}
        seen.update(component)
        assert reach[first] <= seen
    assert seen == set(names)
    totals = Totals(edges.get, lambda name: 1 << int(name))
    for name in draw.sample(names, len(names)):
        assert totals.of([name]) == sum(1 << int(each) for each in reach[name])
