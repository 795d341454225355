"""A few mutated inputs for each reader. `python -m benchmarks.fuzz` tries more."""

from random import Random

import pytest

from benchmarks.fuzz.readers import READERS, try_input


@pytest.mark.parametrize("name", READERS)
def test_mutated_input_is_accepted_or_refused(name):
    reader, random = READERS[name], Random(0)
    seeds = reader.seeds()
    outcomes = [
        try_input(reader, reader.mutate(data, random), mcpu, use=number % 10 == 0)
        for number, (data, mcpu) in enumerate(random.choices(seeds, k=300))
    ]
    assert 5 < outcomes.count("accepted") < 250
