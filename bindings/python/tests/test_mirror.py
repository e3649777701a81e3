"""Scripts that were written for ExecuTorch. Where that is installed, they are checked against it too."""

import importlib
import io

import numpy as np
import pteron
import pytest
from pteron.extension.pybindings import portable_lib
from pteron.runtime import Runtime

ONES = np.ones(2, np.float32)


@pytest.fixture(params=["pteron", "executorch"])
def package(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture
def runtime(package):
    return importlib.import_module(f"{package}.runtime")


@pytest.fixture
def legacy(package):
    return importlib.import_module(f"{package}.extension.pybindings.portable_lib")


def test_a_network_from_each_kind_of_source(runtime, fixtures):
    path = fixtures / "external.pte"
    for source in (
        path,
        str(path),
        path.read_bytes(),
        bytearray(path.read_bytes()),
        io.BytesIO(path.read_bytes()),
    ):
        program = runtime.Runtime.get().load_program(
            source,
            verification=runtime.Verification.Minimal,
            data_path=fixtures / "external.ptd",
            backend_options={"Absent": {"key": 1}},
        )
        assert program.method_names == {"forward", "example", "expected"}
        (found,) = program.load_method("forward").execute(program.load_method("example").execute(()))
        np.testing.assert_allclose(found, program.load_method("expected").execute([])[0], atol=1e-5)


def test_a_program_keeps_its_methods(runtime, fixtures):
    program = runtime.Runtime.get().load_program(fixtures / "total.pte")
    assert program.load_method("add") is program.load_method("add")
    first, second = program.load_method("add").execute([ONES]), program.load_method("add").execute(ONES)
    assert (first[0].tolist(), second[0].tolist()) == ([11, 21], [12, 22])
    assert program.load_method("sizes").execute([]) == [2, 3]
    with pytest.raises(KeyError, match="multiply"):
        program.load_method("multiply")
    with pytest.raises(RuntimeError):
        program.load_method("add").execute([])
    with pytest.raises(ValueError, match=r"(?i)input 0"):
        program.load_method("add").execute([np.ones(2)])


def test_programs_and_modules_share_buffers(package, runtime, legacy, fixtures):
    path = str(fixtures / "shared_total.pte")
    program, module = runtime.Runtime.get().load_program(path), legacy._load_for_executorch(path)
    names = ("add", "add", "subtract")
    assert [program.load_method(name).execute([ONES])[0][0] for name in names] == [1, 2, 1]
    # docs/python.md lists this difference: ExecuTorch's module gives each method a copy.
    last = 1 if package == "pteron" else -1
    assert [module.run_method(name, [ONES])[0][0] for name in names] == [1, 2, last]


def test_metadata(runtime, fixtures):
    program = runtime.Runtime.get().load_program(fixtures / "total.pte")
    meta = program.load_method("add").metadata
    assert (meta.name(), meta.num_inputs(), meta.num_outputs()) == ("add", 1, 1)
    info = meta.input_tensor_meta(0)
    assert (info.sizes(), info.dtype(), info.dtype_name(), info.nbytes()) == ((2,), 6, "float32", 8)
    assert repr(info) == "TensorInfo(sizes=[2], dtype=float32, is_memory_planned=True, nbytes=8, device=cpu)"
    assert repr(program.metadata("answer")) == (
        "MethodMeta(name='answer', num_inputs=0, input_tensor_meta=[], "
        "num_outputs=1, output_tensor_meta=['Int'])"
    )
    with pytest.raises(IndexError):
        meta.input_tensor_meta(1)
    with pytest.raises(IndexError):
        program.metadata("answer").output_tensor_meta(0)
    dtypes = runtime.Runtime.get().load_program(fixtures / "bindings.pte")
    codes = {"uint8": 0, "int64": 4, "bool": 11, "bfloat16": 15, "float8_e5m2": 23, "uint16": 27}
    assert {name: dtypes.metadata(name).output_tensor_meta(0).dtype() for name in codes} == codes


def test_registries(runtime):
    assert runtime.Runtime.get() is runtime.Runtime.get()
    backends = runtime.Runtime.get().backend_registry
    assert "XnnpackBackend" in backends.registered_backend_names
    assert backends.is_available("XnnpackBackend") and not backends.is_available("Absent")
    assert {"aten::add.out"} < runtime.Runtime.get().operator_registry.operator_names
    backends.set_option("XnnpackBackend", {"weight_cache_enabled": False})
    assert backends.get_option("XnnpackBackend", {"weight_cache_enabled": True}) == {
        "weight_cache_enabled": False
    }
    with pytest.raises(RuntimeError, match="Absent"):
        backends.set_option("Absent", {"key": 1})


def test_modules(legacy, fixtures):
    pte, ptd = fixtures / "external.pte", fixtures / "external.ptd"
    files = pte.read_bytes(), ptd.read_bytes()
    for module in (
        legacy._load_for_executorch(str(pte), str(ptd)),
        legacy._load_for_executorch_from_buffer(*files),
    ):
        assert sorted(module.method_names()) == ["example", "expected", "forward"]
        assert module.method_meta("forward").output_tensor_meta(0).sizes() == (6, 3)
        assert not module.has_etdump()
        inputs, (expected,) = module.run_method("example"), module.run_method("expected", ())
        for outputs in (module.forward(inputs), module(inputs), module.run_method("forward", inputs=inputs)):
            np.testing.assert_allclose(outputs[0], expected, atol=1e-5)


def test_a_run_in_three_steps(legacy, fixtures):
    program = legacy._load_program(str(fixtures / "cond.pte"))
    assert (program.num_methods(), program.get_method_name(0)) == (1, "forward")
    method = program.load_method("forward")
    method.set_inputs([np.ones(3, np.float32)])
    method.execute()
    assert method.get_outputs()[0].tolist() == [2, 2, 2]


def test_the_thread_count(fixtures, monkeypatch):
    monkeypatch.setattr("pteron.extension.pybindings._settings._threads", None)
    portable_lib._unsafe_reset_threadpool(5000)
    assert portable_lib._threadpool_get_thread_count() == 5000
    with pytest.raises(pteron.InvalidInputError, match="not 5000"):
        portable_lib._load_for_executorch(fixtures / "total.pte").run_method("answer")


def record(fixtures, path, runs):
    program = Runtime.get().load_program(fixtures / "residual.xnnpack.pte", enable_etdump=True)
    inputs = pteron.load(fixtures / "residual.xnnpack.pte").method("example")()
    for _ in range(runs):
        program.load_method("forward").execute(inputs)
    program.write_etdump_result_to_file(str(path), str(path.with_suffix(".bin")))


def test_an_etdump_has_each_run(fixtures, tmp_path):
    record(fixtures, tmp_path / "dump", 3)
    assert (tmp_path / "dump").read_bytes().count(b"Method::execute") == 3
    with pytest.raises(pteron.InvalidInputError, match="enable_etdump"):
        Runtime.get().load_program(fixtures / "total.pte").write_etdump_result_to_file("dump", "buffer")


def test_the_inspector_has_a_row_for_each_step(fixtures, tmp_path):
    devtools = pytest.importorskip("executorch.devtools")
    record(fixtures, tmp_path / "dump", 3)
    (block,) = devtools.Inspector(etdump_path=str(tmp_path / "dump")).event_blocks
    steps = [event for event in block.events if "(node" in event.name]
    assert 3 * len(steps) == (tmp_path / "dump").read_bytes().count(b"(node") > 3
    assert all(len(event.perf_data.raw) == 3 for event in steps)


def test_a_bundled_program_checks_its_cases(package, fixtures):
    library = importlib.import_module(f"{package}.extension.pybindings.portable_lib")
    bundle = library._load_bundled_program_from_buffer((fixtures / "cases.bpte").read_bytes())
    assert library._load_for_executorch_from_bundled_program(bundle).method_names() == ["forward"]
    if package == "pteron":
        assert int(bundle.verify_result_with_bundled_expected_output("forward", 0, atol=1e-6)[1]) == 1
        with pytest.raises(pteron.ExecutionError, match=r"should be 0\.25"):
            bundle.verify_result_with_bundled_expected_output("forward", 2)
