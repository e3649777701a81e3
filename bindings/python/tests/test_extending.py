"""Backends and kernels that are written in Python."""

import gc
import shutil
import subprocess
import weakref

import numpy as np
import pteron
import pytest

SHRINK = "example::shrink.out(Tensor x, float by, *, Tensor(a!) out) -> Tensor(a!)"


@pytest.fixture
def shrink(root):
    """Loads `shrink(x + x, 1.5)` with the given kernel."""
    return lambda kernel: pteron.load(root / "examples/custom_kernel.pte").method(kernels={SHRINK: kernel})


class Pair(pteron.Delegate):
    """Gives the sum and the product, each plus the number of earlier runs."""

    input_count = 2

    def __init__(self, processed, context):
        self.processed, self.context, self.runs = processed, context, 0

    def execute(self, a, b):
        self.runs += 1
        return a + b + self.runs - 1, a * b + self.runs - 1

    def save_state(self):
        return bytes([self.runs])

    def restore_state(self, state):
        (self.runs,) = state

    def reset(self):
        self.runs = 0


def test_a_backend_sees_its_payload_and_settings(bindings):
    made = []
    pair = bindings.method(
        "pair",
        backends={"PairBackend": lambda *arguments: made.append(Pair(*arguments)) or made[-1]},
        backend_options={"PairBackend": {"level": 3}, "XnnpackBackend": {"level": 4}},
    )
    assert [y.tolist() for y in pair([1, 2], [3, 4])] == [[4, 6], [3, 8]]
    processed, context, watched = made[0].processed, made[0].context, weakref.ref(made.pop())
    del pair
    gc.collect()
    assert watched() is None
    assert (processed, context.specs, context.options) == (
        b"sum and product",
        {"mode": b"fast"},
        {"level": 3},
    )
    assert context.named_data("blob") == b"named bytes"
    with pytest.raises(pteron.NotFoundError, match="absent"):
        context.named_data("absent")


def test_a_delegates_state(bindings):
    pair = bindings.method("pair", backends={"PairBackend": Pair})

    def earlier_runs():
        return pair([0, 0], [0, 0])[0][0]

    assert earlier_runs() == 0
    saved = pair.snapshot()
    assert earlier_runs() == 1
    pair.reset()
    assert earlier_runs() == 0
    earlier_runs()
    pair.restore(saved)
    assert earlier_runs() == 1


@pytest.mark.parametrize(
    ("backend", "cause"),
    [
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: print, "must return a pteron.Delegate"),
        (type("Uncounted", (pteron.Delegate,), {"__init__": Pair.__init__, "execute": print}), "input_count"),
        (type("Greedy", (Pair,), {"input_count": 9}), "9"),
        (type("Mute", (Pair,), {"execute": lambda *_: None}), "results is 0, but the program expects 2"),
    ],
)
def test_a_faulty_backend(bindings, backend, cause):
    with pytest.raises(pteron.Error, match=cause):
        bindings.method("pair", backends={"PairBackend": backend})([1, 2], [3, 4])


def test_a_kernel_gets_every_kind_of_argument(bindings):
    schema = (
        "test::kinds.out(Tensor x, Tensor? absent, Tensor[] more, int[] ints, float[] floats, str text, "
        "bool flag, Scalar by, *, Tensor(a!) a, Tensor(b!) b) -> (Tensor(a!), Tensor(b!))"
    )

    def kinds(x, absent, more, *rest):
        assert (absent, *rest) == (None, [1, 2], [0.5], "text", True, 7)
        # The results are of other dtypes and layouts than the outputs.
        return (x + more[0]).astype(np.float64), more[1].astype(np.int32)[::-1]

    a, b = bindings.method("kinds", kernels={schema: kinds})([10, 20])
    assert (a.tolist(), a.dtype, b.tolist(), b.dtype) == ([21, 41], np.float32, [22, 12], np.int64)


def test_a_kernel_with_a_list_of_outputs(bindings):
    schema = "aten::split_with_sizes_copy.out(Tensor self, int[] sizes, int dim, *, Tensor(a!)[] out) -> ()"
    split = bindings.method("split", kernels={schema: lambda x, sizes, dim: np.split(-x, sizes[:1], dim)})
    assert [y.tolist() for y in split([1, 2, 3])] == [[-1], [-2, -3]]


def test_a_kernel_that_works_in_place(total):
    def copy(target, source, _):
        target[...] = source + 100

    add = total.method("add", kernels={"aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking)": copy})
    add([1, 2])
    assert add([0, 0])[0].tolist() == [111, 122]


def test_a_kernel_may_keep_its_arguments(shrink):
    kept = []
    forward = shrink(lambda x, by: kept.append(x) or x - x.clip(-by, by))
    assert forward([-2, -0.5, 0.5, 1])[0].tolist() == [-2.5, 0, 0, 0.5]
    forward([9, 9, 9, 9])
    del forward
    assert kept[0].flags.owndata and kept[0].tolist() == [-4, -1, 1, 2]


def test_an_exception_is_the_cause(shrink):
    def kernel(x, _):
        if x[0] < 0:
            raise KeyError("negative")
        return x

    forward = shrink(kernel)
    with pytest.raises(pteron.ExecutionError, match=r"example::shrink.out.*KeyError: 'negative'") as caught:
        forward([-1, 0, 0, 0])
    assert isinstance(caught.value.__cause__, KeyError) and caught.value.__cause__.__traceback__
    assert forward([1, 0, 0, 0])[0][0] == 2
    with pytest.raises(pteron.InvalidInputError) as caught:
        forward()
    assert caught.value.__cause__ is None


def test_ctrl_c_passes_through(shrink):
    def kernel(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shrink(kernel)([0, 0, 0, 0])


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda x, _: np.tile(x, 2), r"result 0.*\[8\]"),
        (lambda x, _: x * 1j, "result 0 is complex64, but must be float32"),
        (lambda x, _: (x, x), "results is 2"),
        (lambda x: x, "TypeError"),
    ],
)
def test_a_faulty_kernel(shrink, kernel, cause):
    with pytest.raises(pteron.ExecutionError, match=cause):
        shrink(kernel)([0, 0, 0, 0])


def test_a_kernel_may_run_another_method_but_not_its_own(shrink):
    inner = shrink(lambda x, by: x + by)
    assert shrink(lambda x, _: inner(x)[0])([1, 1, 1, 1])[0][0] == 5.5
    forward = shrink(lambda x, _: forward(x)[0])
    with pytest.raises(pteron.ExecutionError, match="inside its own run"):
        forward([0, 0, 0, 0])


def test_a_bad_declaration(total):
    with pytest.raises(pteron.InvalidInputError, match="no list of parameters"):
        total.method("add", kernels={"example::shrink.out": print})
    with pytest.raises(TypeError, match="needs a function"):
        total.method("add", kernels={SHRINK: 3})


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_plugin_in_c(root, tmp_path):
    plugin, source = tmp_path / "libmine.so", root / "bindings/c"
    compile_ = ["cc", "-shared", "-fPIC", "-I", source / "include", source / "examples/plugin.c", "-lm"]
    subprocess.run([*compile_, "-o", plugin], check=True)
    program, x = pteron.load(root / "examples/custom_backend.pte"), np.arange(4, dtype=np.float32)
    np.testing.assert_allclose(program.method(plugins=[plugin])(x)[0], np.exp(np.sin(x)) + x, rtol=1e-6)
    with pytest.raises(pteron.Error, match="absent"):
        program.method(plugins=[tmp_path / "absent.so"])
