"""The fuzzing targets' own check, on seeded mutations, so that it runs where atheris does not."""

import random

import pytest

from fuzz.decoders import DETECT, FILES, WHOLE, check, seeds
from harstream_adapters.formats import FORMATS


@pytest.mark.parametrize("target", [*FORMATS, DETECT, FILES, *WHOLE])
def test_mutated_streams_pass_the_fuzzers_check(target):
    chance, originals = random.Random(0), seeds(target)
    for _ in range(60):
        data = bytearray(chance.choice(originals))
        for _ in range(3):
            at, source = chance.randrange(len(data)), chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 9])] = chance.choice([chance.randbytes(1), data[source : source + 30]])
        check(target, bytes(data))
