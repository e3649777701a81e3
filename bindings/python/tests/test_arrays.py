"""What a method takes, and what it gives."""

import array
import gc
import itertools
import sys

import numpy as np
import pteron
import pytest

DTYPES = "bool uint8 int8 int16 int32 int64 uint16 uint32 float16 float32 float64 complex64 complex128"


class Exporter:
    """An array of some other library, which only speaks DLPack."""

    def __init__(self, inner):
        self.inner = inner

    def __dlpack__(self, **options):
        return self.inner.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self):
        return self.inner.__dlpack__()


def sample(dtype, shape=(4, 4, 4)):
    numbers = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 100, shape)
    return (numbers * (1 + 2j) if "complex" in dtype else numbers).astype(dtype)


def views(x):
    yield from (x.transpose(order) for order in itertools.permutations(range(3)))
    yield from (x[::2], x[:, 1:3], x[..., ::3], x[::-1, :, ::-1], x[:1, :, 2:3], x.T[1:, ::-2])
    yield from (x[:0], x[:, :0, ::-1], x[:1, :1, :1])


def same(found, expected):
    assert type(found) is np.ndarray
    np.testing.assert_array_equal(found, expected.astype(expected.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_every_layout(bindings, dtype):
    echo, x = bindings.method(dtype), sample(dtype)
    unaligned_and_read_only = np.frombuffer(b"?" + x.tobytes(), dtype, offset=1).reshape(x.shape)
    field = np.zeros(x.shape, [("pad", "u1"), ("value", dtype)])
    field["value"] = x
    for whole in (x, x.astype(x.dtype.newbyteorder()), unaligned_and_read_only, field["value"]):
        for view in views(whole):
            same(echo(view)[0], view)
    broadcast = np.broadcast_to(x[0, :, :1], (3, 4, 6))
    same(echo(broadcast)[0], broadcast)


@pytest.mark.parametrize("dtype", DTYPES.split())
@pytest.mark.parametrize("exporter", [Exporter, OldExporter])
def test_dlpack(bindings, dtype, exporter):
    if dtype == "bool" and np.lib.NumpyVersion(np.__version__) < "1.25.0":
        pytest.skip("this NumPy exports no bools")
    echo = bindings.method(dtype)
    for view in views(sample(dtype)):
        references = sys.getrefcount(view)
        same(echo(exporter(view))[0], view)
        assert sys.getrefcount(view) == references


def test_any_layout_fits_a_channels_last_method(fixtures):
    program = pteron.load(fixtures / "channels_last.pte")
    (x,), (expected,) = program.method("example")(), program.method("expected")()
    nhwc = np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    for view in (x, nhwc, np.asfortranarray(x), Exporter(nhwc)):
        (found,) = program.method()(view)
        np.testing.assert_allclose(found, expected, atol=1e-5)
        assert found.transpose(0, 2, 3, 1).flags.c_contiguous


def test_outputs_are_the_callers_own(fixtures):
    forward = pteron.load(fixtures / "cond.pte").method()
    (first,), (second,) = forward([1, 2, 3]), forward([-1, -2, -3])
    del forward
    gc.collect()
    assert first.flags.owndata and first.flags.writeable
    assert (first.tolist(), second.tolist()) == ([2, 4, 6], [-2, -3, -4])


def test_numbers_lists_and_buffers(bindings):
    double = bindings.method("double")
    for value in (3, 3.0, np.float32(3), np.float64(3), np.array(3, np.float32), np.array(3, ">f4")):
        same(double(value)[0], np.array(6, np.float32))
    same(bindings.method("uint8")([[[0, 255]]])[0], np.array([[[0, 255]]], np.uint8))
    same(bindings.method("int64")([[[]]])[0], np.zeros((1, 1, 0), np.int64))
    same(bindings.method("int64")(np.ones((1, 1, 1), np.longlong))[0], np.ones((1, 1, 1), np.int64))
    assert bindings.method("split")(array.array("f", [1, 2, 3]))[1].tolist() == [2, 3]


def test_scalars_and_strings(bindings, total):
    # The exporter stores a string input as None.
    fixed, text = bindings.method("fixed"), None
    for scalars in ((3, 2.0, True), (np.int8(3), 2, np.True_), (np.array(3), np.float32(2), True)):
        y, flag = fixed([1, 2], *scalars, text)
        assert y.tolist() == [5, 8] and flag is True
    for bad, cause in ((4, "fixed it at 3"), (None, "is None"), (2**64, "64 bits"), (np.ones(2), "ndarray")):
        with pytest.raises(pteron.InvalidInputError, match=f"input 1 of `fixed`.*{cause}"):
            fixed([1, 2], bad, 2.0, True, text)
    with pytest.raises(pteron.InvalidInputError, match='is "naïve 🙂", but must be None'):
        fixed([1, 2], 3, 2.0, True, "naïve 🙂")
    assert [total.method(name)() for name in ("answer", "name", "sizes")] == [[42], ["total"], [2, 3]]


def test_bfloat16_is_float32_to_numpy(bindings):
    # Two ties, which go to the even neighbour, and a number just above a tie.
    x = np.array([[[1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -np.inf, np.nan, 3.4e38]]], np.float32)
    expected = np.array([[[1, 1 + 2**-6, 1 + 2**-7, -np.inf, np.nan, np.inf]]], np.float32)
    same(bindings.method("bfloat16")(x)[0], expected)
    same(bindings.method("double_bfloat16")(-1.5)[0], np.array(-3, np.float32))
    with pytest.raises(pteron.InvalidInputError, match="is uint16, but must be bfloat16"):
        bindings.method("bfloat16")(sample("uint16"))


def test_complex32_is_complex64_to_numpy(bindings):
    for view in views(sample("complex64")):
        same(bindings.method("complex32")(view)[0], view)


def test_ml_dtypes(bindings):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x = sample("float32").astype(ml_dtypes.bfloat16).T
    same(bindings.method("bfloat16")(x)[0], x.astype(np.float32))
    for name in ("float8_e5m2", "float8_e4m3fn"):
        x = sample("float32").astype(getattr(ml_dtypes, name)).T
        same(bindings.method(name)(x)[0], x)


def test_float8_without_ml_dtypes(bindings, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(pteron.UnsupportedError, match="install ml_dtypes"):
        bindings.method("float8_e5m2")([[[1.0]]])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.ones((1, 1, 1)), r"is float64, but must be uint8; convert it with `.astype\('uint8'\)`"),
        (Exporter(np.ones((1, 1, 1))), "is float64, but must be uint8"),
        (np.ones((1, 1), np.uint8), "must have rank 3"),
        (np.ones((1, 6, 1), np.uint8), "axis 1 may be at most 5"),
        (np.ones((1,) * 20, np.uint8), "20 axes"),
        (np.broadcast_to(np.uint8(1), (10**6,) * 3), "does not fit"),
        (np.zeros((1, 1, 1), "datetime64[s]"), "is datetime64"),
        ([[[0.5]]], "is float64, but must be uint8"),
        ([[[256]]], "does not fit uint8"),
        ([[[-1]]], "does not fit uint8"),
        ([[[1], [1, 2]]], "tensor of uint8"),
        ([np.ones((1, 1, 1), np.uint8)], "rank 4.*unpack it"),
        (None, "NoneType"),
        ("1", "str"),
        ({"x": 1}, "dict"),
        (Exporter(np.ones((1, 1, 1), ">u2")), "cannot be read"),
    ],
)
def test_bad_inputs_are_explained(bindings, value, cause):
    echo = bindings.method("uint8")
    with pytest.raises(pteron.InvalidInputError, match=f"^input 0 of `uint8`.*{cause}"):
        echo(value)
    assert echo([[[7]]])[0].item() == 7


def test_the_wrong_number_of_inputs(total):
    with pytest.raises(ValueError, match=r"takes 1 input \(float32 \[2\]\), but was given 2"):
        total.method("add")([1, 2], [3, 4])


def test_a_failed_operator(fixtures):
    with pytest.raises(pteron.ExecutionError, match="99"):
        pteron.load(fixtures / "map.pte").method()([[0], [99], [0]])
