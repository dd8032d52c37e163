"""Small models, as the bytes of ONNX files."""

import numpy as np
import onnx

STEPS = 1000


def parse(graph):
    header = '<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>'
    return onnx.parser.parse_model(f"{header} model {graph}")


def content(graph):
    return parse(graph).SerializeToString()


def transpose(type_name="float"):
    return content(f"({type_name}[m, n] x) => ({type_name}[n, m] y) {{ y = Transpose(x) }}")


def two_outputs():
    return content("""(float[n, 3] x, float s) => (float[n, 3] z, float[n, 3] a) {
        z = Mul(x, s)
        a = Add(x, s)
    }""")


def power():
    """x to the power STEPS + 1. It is quick on `shift(7)`, and takes minutes on `endless()`."""
    steps = "\n".join(f"p{i + 1} = MatMul(p{i}, x)" for i in range(STEPS))
    return content(
        f"(float[n, n] x) => (float[n, n] y) {{ p0 = Identity(x) {steps} y = Identity(p{STEPS}) }}"
    )


def shift(size, by=1):
    return np.roll(np.eye(size, dtype=np.float32), by, axis=1)


def endless():
    return {"x": shift(1536)}


def assert_is_power(outputs, size):
    np.testing.assert_array_equal(outputs["y"], shift(size, STEPS + 1), strict=True)
