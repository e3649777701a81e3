"""Real torch tensors. These are skipped where torch is not installed."""

import numpy as np
import pteron
import pytest
from pteron.extension.pybindings.portable_lib import _load_for_executorch
from pteron.runtime import Runtime

torch = pytest.importorskip("torch")

DTYPES = (
    "bool uint8 int8 int16 int32 int64 uint16 uint32 float16 bfloat16 float32 float64 "
    "complex32 complex64 complex128 float8_e5m2 float8_e4m3fn"
)


def same(found, expected):
    assert type(found) is torch.Tensor
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert torch.equal(found.to(torch.complex128), expected.to(torch.complex128))


@pytest.mark.parametrize("dtype", DTYPES.split())
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_every_dtype_and_layout(bindings, dtype):
    echo, x = bindings.method(dtype), torch.arange(64.0).view(4, 4, 4).to(getattr(torch, dtype))
    for view in (x, x.permute(2, 0, 1), x[1:, ::2, 1:3], x[:1, :, :1].expand(3, 4, 6), x[:, :0]):
        same(echo(view)[0], view)


def test_no_axes(bindings):
    x = torch.tensor(1.5, dtype=torch.bfloat16)
    same(bindings.method("double_bfloat16")(x)[0], x * 2)


def test_bfloat16_is_rounded_as_torch_does(bindings):
    x = torch.randn(4, 5, 6, generator=torch.Generator().manual_seed(0))
    np.testing.assert_array_equal(bindings.method("bfloat16")(x.numpy())[0], x.bfloat16().float().numpy())


def test_gradients_and_lazy_flags(bindings):
    x = torch.arange(8.0).view(2, 2, 2)
    z = torch.complex(x, x + 1)
    for tensor in (torch.nn.Parameter(x), x.clone().requires_grad_() * 2, z.conj().imag):
        same(bindings.method("float32")(tensor)[0], tensor)
    same(bindings.method("complex64")(z.conj())[0], z.conj())


def test_channels_last(fixtures):
    module = _load_for_executorch(str(fixtures / "channels_last.pte"))
    (x,), (expected,) = module.run_method("example"), module.run_method("expected")
    for tensor in (x, x.contiguous(memory_format=torch.channels_last)):
        (found,) = module.forward([tensor])
        torch.testing.assert_close(found, expected)
        assert found.is_contiguous(memory_format=torch.channels_last)


def test_the_mirror_always_gives_tensors(fixtures):
    add = Runtime.get().load_program(fixtures / "total.pte").load_method("add")
    same(add.execute((torch.ones(2),))[0], torch.tensor([11.0, 21.0]))
    same(add.execute([np.ones(2, np.float32)])[0], torch.tensor([12.0, 22.0]))


def test_a_kernel_may_return_a_tensor(root):
    schema = "example::shrink.out(Tensor x, float by, *, Tensor(a!) out) -> Tensor(a!)"
    kernels = {schema: lambda x, by: torch.nn.functional.softshrink(torch.from_numpy(x).double(), by)}
    forward = pteron.load(root / "examples/custom_kernel.pte").method(kernels=kernels)
    same(forward(torch.tensor([-2, -0.5, 0.5, 1]))[0], torch.tensor([-2.5, 0, 0, 0.5]))


def test_bad_tensors_are_explained(bindings):
    x = torch.ones(1, 1, 1)
    for tensor, cause in (
        (x.double(), "is float64"),
        (x.to("meta"), "is on meta"),
        (x.to_sparse(), "cannot be read"),
    ):
        with pytest.raises(pteron.InvalidInputError, match=f"input 0 of `float32` {cause}"):
            bindings.method("float32")(tensor)
