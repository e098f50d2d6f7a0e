"""The control protocol, the configuration and the export format under seeded mutations, with no need of atheris."""

import importlib
import random

import pytest

from fuzz.driver import TARGETS, with_another_value


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_inputs_pass_the_fuzzers_check(name, tmp_path):
    target, chance = importlib.import_module(f"fuzz.{name}"), random.Random(0)
    originals = target.seeds()
    with target.checker(tmp_path) as check:
        for data in originals:
            check(data)
        for _ in range(300):
            data = chance.choice(originals)
            at = chance.randrange(len(data))
            check(data[:at] + chance.randbytes(chance.randrange(3)) + data[at + 1 :])
            check(with_another_value(data, chance))
