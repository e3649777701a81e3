"""The GIL, threads that share a method, cancelling, and forks."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pteron
import pytest


@pytest.mark.parametrize("action", ["open", "load", "run"])
def test_the_gil_is_released(root, action):
    contents = (root / "models/digits/digits.pte").read_bytes()
    program, x = pteron.load(contents), np.zeros((1, 1, 28, 28), np.float32)
    forward = program.method(threads=1)
    act = {"open": lambda: pteron.load(contents), "load": program.method, "run": lambda: forward(x)}[action]
    act()
    go, seen = threading.Event(), []
    other = threading.Thread(target=lambda: seen.append(go.wait()))
    other.start()
    interval = sys.getswitchinterval()
    # Now the other thread runs only if this one gives the GIL up.
    sys.setswitchinterval(1000)
    try:
        go.set()
        released = any(act() and seen for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert released


@pytest.mark.parametrize("in_python", [False, True])
def test_threads_take_turns(total, in_python):
    schema = "aten::add.out(Tensor a, Tensor b, *, Scalar alpha, Tensor(a!) out) -> Tensor(a!)"
    add = total.method("add", kernels={schema: lambda a, b, _: a + b} if in_python else None)
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda _: add(np.array([1, 2], np.float32))[0].tolist(), range(1000)))
    assert sorted(totals) == [[10 + n, 20 + 2 * n] for n in range(1, 1001)]


def test_cancel_stops_one_run(root):
    inside, cancelled = threading.Event(), threading.Event()

    class Waits(pteron.Delegate):
        input_count = 1

        def execute(self, x):
            inside.set()
            cancelled.wait(60)
            return x

    program = pteron.load(root / "examples/custom_backend.pte")
    forward = program.method(backends={"ChainBackend": lambda *_: Waits()})
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(forward, [1, 2, 3, 4])
        inside.wait(60)
        forward.cancel()
        cancelled.set()
        assert isinstance(run.exception(), pteron.CancelledError)
    assert forward([1, 2, 3, 4])[0].tolist() == [2, 4, 6, 8]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_inherited_and_new_methods(root):
    program, x = pteron.load(root / "models/digits/digits.pte"), np.ones((1, 1, 28, 28), np.float32)
    forward = program.method(threads=2)
    (expected,) = forward(x)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(60)
            found = forward(x)[0], program.method(threads=2)(x)[0]
            del forward
            status = 0 if np.array_equal(found, [expected, expected]) else 2
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_a_run_of_its_parents(root):
    inside, forked = threading.Event(), threading.Event()

    def shrink(x, by):
        inside.set()
        forked.wait(60)
        return x

    schema = "example::shrink.out(Tensor x, float by, *, Tensor(a!) out) -> Tensor(a!)"
    forward = pteron.load(root / "examples/custom_kernel.pte").method(kernels={schema: shrink})
    thread = threading.Thread(target=forward, args=([1, 2, 3, 4],))
    thread.start()
    inside.wait(60)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(60)
            with pytest.raises(pteron.InvalidInputError, match="forked"):
                forward([1, 2, 3, 4])
            status = 0
        finally:
            os._exit(status)
    forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
