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


def test_a_second_caller_starts_no_threads_and_so_restores_no_halved_count(two_cores):
    torch.set_num_threads(4)

    def second_caller():
        return set(in_threads(lambda _: threading.get_ident(), range(2))) == {threading.get_ident()}

    with ThreadPoolExecutor(1) as other:
        assert all(in_threads(lambda _: other.submit(second_caller).result(), range(2)))
    assert threading.get_ident() not in in_threads(lambda _: threading.get_ident(), range(2))
