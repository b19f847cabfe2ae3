import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from galpipe.nn import skewed, threads
from galpipe.nn.network import CHUNK, Network
from galpipe.nn.prior import Prior
from galpipe.nn.recipe import FAST
from galpipe.nn.threads import in_threads, read_ahead


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 3)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_chunks_run_side_by_side_on_one_core_each_and_come_back_in_order(three_threads):
    all_three = threading.Barrier(3, timeout=30)

    def work(number):
        all_three.wait()
        time.sleep(0.002 * (number % 3 == 0))
        return number, torch.get_num_threads()

    assert list(in_threads(work, range(12))) == [(number, 1) for number in range(12)]
    assert torch.get_num_threads() == ThreadPoolExecutor(1).submit(torch.get_num_threads).result() == 3


def test_a_fault_in_a_chunk_reaches_the_caller_before_the_rest_are_begun(three_threads):
    begun = []
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda number: begun.append(number) or 1 / number, range(1000)))
    assert len(begun) < 10 and torch.get_num_threads() == 3


def test_threads_change_no_answer_and_the_first_members_are_those_of_the_whole(three_threads):
    network = Network(5, Prior(torch.ones(2), 3 * torch.ones(2)), FAST.settings({"width": 16}), FAST).eval()
    x = torch.randn(3 * CHUNK + 7, 5)
    whole = network.through(x).outputs
    assert torch.allclose(network.all_outputs(x), whole, atol=1e-6)
    assert torch.allclose(network.through(x, members=1).outputs, whole[:1], atol=1e-6)


def test_the_posteriors_of_several_chunks_are_worked_out_side_by_side(three_threads, monkeypatch):
    all_three, ndtr = threading.Barrier(3, timeout=5), skewed.ndtr

    def together(z):
        all_three.wait()
        return ndtr(z)

    monkeypatch.setattr(skewed, "ndtr", together)
    network = Network(5, Prior(torch.ones(2), 3 * torch.ones(2)), FAST.settings({"width": 16}), FAST).eval()
    means = network.map(lambda galaxies: galaxies.posterior.mixed().mean, torch.zeros(3 * CHUNK, 5))
    assert len(means) == 3


def test_reading_ahead_keeps_the_order_and_raises_a_fault_in_its_turn():
    with read_ahead(1 / number for number in (4, 2, 0)) as chunks:
        assert [next(chunks), next(chunks)] == [0.25, 0.5]
        with pytest.raises(ZeroDivisionError):
            next(chunks)
    with read_ahead(iter([None, 0, []])) as chunks:
        assert list(chunks) == [None, 0, []]
