"""Opening programs, their metadata, options and state."""

import gc
import io
import logging
import mmap
import pickle
import random

import numpy as np
import pteron
import pytest


def check(program, **options):
    """Compares a network with PyTorch's answer, which its file carries."""
    (found,) = program.method("forward", **options)(*program.method("example")())
    np.testing.assert_allclose(found, program.method("expected")()[0], atol=1e-5)


@pytest.mark.parametrize("name", ["residual.xnnpack", "rows.portable", "channels_last", "unplanned"])
@pytest.mark.parametrize("options", [{}, {"threads": 3}, {"optimize": False}])
def test_networks_give_pytorchs_answer(fixtures, name, options):
    check(pteron.load(fixtures / f"{name}.pte"), **options)


def mapped(path):
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@pytest.mark.parametrize(
    "form",
    [
        str,
        mapped,
        lambda path: path,
        lambda path: path.read_bytes(),
        lambda path: memoryview(b"?" + path.read_bytes())[1:],
        lambda path: io.BytesIO(path.read_bytes()),
        lambda path: np.fromfile(path, np.uint8),
    ],
)
def test_every_form_of_source(fixtures, form):
    program = pteron.load(form(fixtures / "external.pte"), data=form(fixtures / "external.ptd"))
    gc.collect()
    check(program)


def test_what_can_change_is_copied(fixtures, tmp_path):
    pte, ptd = (bytearray((fixtures / f"external.{end}").read_bytes()) for end in ("pte", "ptd"))
    paths = [tmp_path / "naïve 🙂.pte", tmp_path / "weights.ptd"]
    for path, contents in zip(paths, (pte, ptd), strict=True):
        path.write_bytes(contents)
    programs = pteron.load(pte, [ptd]), pteron.load(*paths, mmap=False)
    for path, contents in zip(paths, (pte, ptd), strict=True):
        contents[:] = bytes(len(contents))
        path.write_bytes(b"")
    for program in programs:
        check(program)


def test_bad_files_are_explained(root, fixtures):
    with pytest.raises(FileNotFoundError, match=r"nowhere\.pte does not exist") as caught:
        pteron.load("nowhere.pte")
    assert isinstance(caught.value, pteron.FileError)
    with pytest.raises(FileNotFoundError, match=r"nowhere\.ptd"):
        pteron.load(fixtures / "external.pte", "nowhere.ptd", mmap=False)
    with pytest.raises(pteron.FileError, match="is a folder"):
        pteron.load(fixtures)
    with pytest.raises(pteron.InvalidFileError, match=r"README\.md"):
        pteron.load(root / "README.md")
    with pytest.raises(pteron.NotFoundError, match="with `data=`"):
        pteron.load(fixtures / "external.pte").method()
    with pytest.raises(pteron.UnsupportedError, match=r"ChainBackend.*`backends=`"):
        pteron.load(root / "examples/custom_backend.pte").method()
    with pytest.raises(pteron.UnsupportedError, match=r"example::shrink.*`kernels=`"):
        pteron.load(root / "examples/custom_kernel.pte").method()
    with pytest.raises(TypeError, match="not int"):
        pteron.load(3)
    with (fixtures / "total.pte").open() as text, pytest.raises(TypeError, match="'rb'"):
        pteron.load(text)


def test_damaged_files_raise_only_our_errors(fixtures):
    good, generator, refused = (fixtures / "residual.xnnpack.pte").read_bytes(), random.Random(1), 0
    for _ in range(200):
        damaged = bytearray(good)
        for _ in range(4):
            damaged[generator.randrange(len(good))] = generator.randrange(256)
        try:
            forward = pteron.load(damaged).method(threads=1, limits=pteron.Limits(max_memory=1 << 24))
            forward(np.ones((1, 3, 8, 8), np.float32))
        except pteron.Error:
            refused += 1
    assert refused > 20


def test_errors_cross_process_boundaries(total):
    for action in (lambda: total.method("multiply"), lambda: pteron.load("nowhere.pte")):
        with pytest.raises(pteron.Error) as caught:
            action()
        copy = pickle.loads(pickle.dumps(caught.value))
        assert (type(copy), str(copy)) == (caught.type, caught.value.args[0])


def test_metadata(fixtures, total, bindings):
    assert total.method_names == ("add", "subtract", "answer", "name", "sizes")
    rows = pteron.load(fixtures / "rows.xnnpack.pte")
    assert rows.meta().inputs == (pteron.TensorInfo("float32", (6, 4), (0, 1), True, 96),)
    assert rows.meta().backends == ("XnnpackBackend",)
    assert repr(rows.method()) == "<pteron.Method forward(float32 up to [6, 4]) -> (float32 up to [6, 3])>"
    assert pteron.load(fixtures / "channels_last.pte").meta().outputs[0].dim_order == (0, 2, 3, 1)
    assert bindings.meta("fixed").inputs[1:] == (3, 2.0, True, None)
    assert bindings.meta("kinds").operators["test::kinds.out"] == 1
    external = pteron.load(fixtures / "external.pte", fixtures / "external.ptd")
    assert set(external.meta().external_keys) == set(external.data_keys) != set()
    assert "aten::add.out" in pteron.operator_names()


def test_state(total):
    add, other = total.method("add"), total.method("add")
    (first,) = add([1, 2])
    saved = add.snapshot()
    assert saved.nbytes == 8
    assert add([1, 2])[0].tolist() == [12, 24]
    other.restore(saved)
    assert other([0, 0])[0].tolist() == first.tolist() == [11, 22]
    add.reset()
    assert add([0, 0])[0].tolist() == [10, 20]
    with pytest.raises(pteron.InvalidInputError, match="another method"):
        total.method("answer").restore(saved)


def test_methods_that_share_are_not_loaded_apart(fixtures):
    program = pteron.load(fixtures / "shared_total.pte")
    add = program.method("add")
    with pytest.raises(pteron.InvalidInputError, match="method group"):
        program.method("subtract")
    del add
    assert program.method("subtract")([1, 1])[0].tolist() == [-1, -1]


def test_a_file_that_is_written_over_is_an_error(fixtures, tmp_path):
    path = tmp_path / "model.pte"
    path.write_bytes((fixtures / "total.pte").read_bytes())
    add = pteron.load(path).method("add")
    path.write_bytes(b"")
    with pytest.raises(pteron.FileError, match="changed while it was in use"):
        add([1, 2])


def test_a_group_shares_its_state(fixtures):
    program = pteron.load(fixtures / "shared_total.pte")
    group = program.method_group(["add", "subtract"])
    group.run("add", [5, 7])
    saved = group.snapshot()
    assert group.run("subtract", [1, 1])[0].tolist() == [4, 6]
    group.restore(saved)
    assert group.run("subtract", [0, 0])[0].tolist() == [5, 7]
    group.reset()
    assert group.run("add", [0, 0])[0].tolist() == [0, 0]
    with pytest.raises(pteron.NotFoundError, match="it has: add, subtract"):
        group.run("multiply")
    with pytest.raises(pteron.InvalidInputError, match="a group's"):
        program.method("add").restore(saved)


def test_limits(fixtures):
    loop, rows = pteron.load(fixtures / "map.pte"), [[0], [1], [2]]
    with pytest.raises(pteron.LimitError):
        loop.method(limits=pteron.Limits(max_memory=8))
    with pytest.raises(pteron.LimitError, match="loop_fuel"):
        loop.method(limits=pteron.Limits(loop_fuel=1))(rows)
    with pytest.raises(pteron.LimitError, match="timeout"):
        loop.method(limits=pteron.Limits(timeout=0))(rows)
    assert loop.method(limits=pteron.Limits(timeout=float("inf")))(rows)[0].shape == (3, 1, 2)


def test_a_device_is_never_replaced_by_another(total: pteron.Program) -> None:
    total.method("add", device="cpu", placement="all")
    with pytest.raises(pteron.InvalidInputError, match="gpu:NAME"):
        total.method("add", device="tpu")
    with pytest.raises(pteron.InvalidInputError, match="auto or all"):
        total.method("add", placement="some")
    with pytest.raises(pteron.Error, match=r"GPU|adapter"):
        total.method("add", device="gpu:no such adapter")


def test_bad_options(total):
    for options in ({"threads": 0}, {"threads": -1}, {"threads": 2**70}, {"seed": -1}, {"precision": "f8"}):
        with pytest.raises(pteron.InvalidInputError, match=next(iter(options))):
            total.method("add", **options)
    for options in ({"threads": 1.5}, {"limits": {"timeout": 1}}):
        with pytest.raises(TypeError, match=next(iter(options))):
            total.method("add", **options)
    for limits in ({"timeout": float("nan")}, {"timeout": -1}, {"max_memory": -1}):
        with pytest.raises(pteron.InvalidInputError, match=next(iter(limits))):
            pteron.Limits(**limits)


def test_weight_cache_and_its_warning(fixtures, tmp_path, caplog):
    program, cache = pteron.load(fixtures / "residual.xnnpack.pte"), tmp_path / "packed"
    check(program, weight_cache=cache)
    assert cache.stat().st_size > 0
    cache.write_text("something else, which is left alone")
    check(program, weight_cache=cache)
    ((logger, level, message),) = caplog.record_tuples
    assert (logger, level) == ("pteron", logging.WARNING)
    assert "weight cache" in message
