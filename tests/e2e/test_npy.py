"""Files that NumPy writes go through the command line and come back unchanged."""

import numpy as np
import onnx
import pytest

TYPES = ["?", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def identity(cli, dtype, rank):
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = onnx.TensorProto.DataType.Name(element).lower()
    declared = name + (f"[{', '.join('abc'[:rank])}]" if rank else "")
    return cli.model(f"identity ({declared} x) => ({declared} y) {{ y = Identity(x) }}")


def assert_round_trip(cli, array, version=None):
    native = array.astype(array.dtype.newbyteorder("="))
    with (cli.folder / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    cli("run", identity(cli, native.dtype, array.ndim), "-i", "x=x.npy", "-o", ".")
    np.testing.assert_array_equal(np.load(cli.folder / "y.npy"), native, strict=True)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("byte_order", "axis_order"), [("<", "C"), (">", "F")])
def test_every_type_in_either_order(cli, dtype, byte_order, axis_order):
    values = np.arange(24).reshape(2, 3, 4) * 5
    assert_round_trip(cli, values.astype(byte_order + dtype, order=axis_order))


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0, 3), (300, 200)])
def test_scalars_empty_and_large_arrays(cli, shape):
    assert_round_trip(cli, np.random.default_rng(0).random(shape, np.float32))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version(cli, version):
    assert_round_trip(cli, np.float32([1.5, -2]), version)


@pytest.mark.parametrize(
    ("array", "named"),
    [
        (np.zeros(2, np.complex64), "<c8"),
        (np.array(["text"]), "<U4"),
        (np.zeros(2, "f4,i4"), "records"),
    ],
)
def test_other_types_are_named(cli, array, named):
    assert named in cli.error("run", identity(cli, "f4", 1), *cli.inputs(x=array))


def test_unreadable_files_are_named(cli):
    model = identity(cli, "f4", 1)
    np.savez(cli.folder / "x.npz", x=np.zeros(2))
    cli.inputs(x=np.zeros(100, np.float32))
    (cli.folder / "cut.npy").write_bytes((cli.folder / "x.npy").read_bytes()[:-1])
    for file, cause in [
        ("absent.npy", "No such file"),
        (".", "Is a directory"),
        ("x.npz", ".npz archive"),
        ("model.onnx", "not an .npy file"),
        ("cut.npy", "needs 400 bytes, and 399 are left"),
    ]:
        message = cli.error("run", model, "-i", f"x={file}")
        assert f"'{file}'" in message
        assert cause in message
