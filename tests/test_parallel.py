import os
import signal
from pathlib import Path

import pytest

from harstream.parallel import in_order

PARENT = os.getpid()


def test_other_processes_do_the_work_and_the_order_is_kept():
    found = list(in_order(lambda number: (number, os.getpid(), iter("ab")), range(7), tuple[int, int, list[str]], 3))
    numbers, workers, letters = zip(*found, strict=True)
    assert numbers == tuple(range(7)) and letters == (["a", "b"],) * 7
    assert len(set(workers) - {PARENT}) == 3


def test_an_error_is_raised_at_its_item_and_no_process_is_left():
    results = in_order(lambda number: (6 // number, os.getpid()), [1, 2, 0, 3], tuple[int, int], 2)
    quotients, workers = zip(next(results), next(results), strict=True)
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert quotients == (6, 3) and not any(Path(f"/proc/{worker}").exists() for worker in workers)


def test_the_share_of_a_process_that_dies_is_still_done():
    def work(number):
        if number == 1 and os.getpid() != PARENT:
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    assert list(in_order(work, range(6), int, 2)) == list(range(6))
