"""The first inputs of the server's fuzzer: requests as tritonclient writes them, and a config."""

import gzip
import json

import tritonclient.http as http
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

CONFIG = b"""name: "m" backend: 'onnxruntime' max_batch_size: 8 default_model_filename: "\\x41\\101"
input [{ name: "x" data_type: TYPE_FP32 dims: [3, -1] reshape { shape: [-1, 3] } }]  # note
output <name: "y"> instance_group [{ count: 3 kind: KIND_GPU gpus: [0, 1] }]
version_policy: { specific: { versions: [1, 3] } latest { num_versions: 2 } all {} }
dynamic_batching { default_priority_level: 2 }"""
FORM = (
    b'--b\r\nContent-Disposition: form-data; name="timeout"\r\n\r\n1.5\r\n'
    b'--b\r\nContent-Disposition: form-data; name="list[]"\r\n\r\na\r\n'
    b'--b\r\nContent-Disposition: form-data; name=file; filename="a"\r\n\r\nRIFF\r\n--b--'
)
CONTENTS = {"b": "bool", "i4": "int", "i8": "int64", "u8": "uint64", "f4": "fp32", "O": "bytes"}


def requests(array):
    """Each starts with the letter that tells requests_fuzzer.cpp its form."""
    yield from (b"c" + CONFIG, b"u" + FORM, b'r{"ready": true, "parameters": {"config": "{}"}}')
    datatype = np_to_triton_dtype(array.dtype)
    if datatype in (None, "BF16") or array.size > 12:
        return
    for binary in True, False:
        tensor = http.InferInput("x", array.shape, datatype).set_data_from_numpy(array, binary)
        body, size = http.InferenceServerClient.generate_request_body(
            [tensor], [http.InferRequestedOutput("y")], "id", priority=1, timeout=9
        )
        yield b"j" + (body[:size] + b"\0" + body[size:] if binary else body)
    yield b"z" + gzip.compress(body, mtime=0)
    if array.dtype.kind != "O":
        nested = {"name": "x", "datatype": datatype, "shape": array.shape, "data": array.tolist()}
        yield b"j" + json.dumps({"inputs": [nested]}).encode()

    message = service_pb2.ModelInferRequest(model_name="m", id="id", outputs=[{"name": "y"}])
    message.parameters["priority"].uint64_param = 1
    message.parameters["timeout"].int64_param = 9
    tensor = message.inputs.add(name="x", datatype=datatype, shape=array.shape)
    if kind := CONTENTS.get(array.dtype.str[1:], CONTENTS.get(array.dtype.kind)):
        values = [x.encode() if isinstance(x, str) else x for x in array.ravel().tolist()]
        getattr(tensor.contents, f"{kind}_contents").extend(values)
    else:
        message.raw_input_contents.append(array.tobytes())
    yield b"p" + message.SerializeToString()
