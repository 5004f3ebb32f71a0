import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from anollm_pipeline.model.threads import in_threads


def test_items_run_side_by_side_on_half_of_the_cores_and_come_back_in_order(two_cores):
    both = threading.Barrier(2, timeout=60)

    def work(item):
        both.wait()
        inner = in_threads(lambda _: threading.current_thread(), range(3))
        return item, torch.get_num_threads(), set(inner) == {threading.current_thread()}

    assert in_threads(work, range(6)) == [(item, 1, True) for item in range(6)]


def test_an_error_reaches_the_caller_and_leaves_later_threads_all_the_cores(two_cores):
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda item: 1 / item, [1, 0, 2])
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
