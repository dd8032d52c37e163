"""The models of the server's tests, and plain ways to call them."""

import http.client
import json
import socket
import time

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server_process import PATIENCE, save_model

TYPES = {
    "bool": np.bool_,
    "uint8": np.uint8,
    "uint16": np.uint16,
    "uint32": np.uint32,
    "uint64": np.uint64,
    "int8": np.int8,
    "int16": np.int16,
    "int32": np.int32,
    "int64": np.int64,
    "float16": np.float16,
    "float": np.float32,
    "double": np.float64,
    "string": np.object_,
}
FOR_EVER = 2**62
# Adds 1 to x, n times.
COUNT = """(int64 n, float[1] x) => (float[1] y) {
    y = Loop <body = step (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
        d = Identity(c)  one = Constant <value_float = 1.0> ()  b = Add(a, one)
    }> (n, "", x)
}"""


def save_scale(path, factor):
    """y = factor * x, as a product that weaves."""
    graph = "(float[n, 3] x) => (float[n, 3] y, float[n, 3] z) { y = MatMul(x, w)  z = Neg(x) }"
    return save_model(path, graph, w=factor * np.eye(3, dtype=np.float32))


def save_all(folder):
    save_scale(folder / "scale/1/model.onnx", 10)
    save_scale(folder / "scale/2/model.onnx", 2)
    (folder / "scale/config.pbtxt").write_text("version_policy { all {} } max_batch_size: 4")
    save_model(folder / "count/1/model.onnx", COUNT)
    for name in TYPES:
        graph = f"({name}[m, n] x) => ({name}[m, n] y) {{ y = Identity(x) }}"
        save_model(folder / f"echo-{name}/1/model.onnx", graph)
    return folder


def tensor(name, shape, data, datatype="FP32"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


def scale_request(**fields):
    return {"inputs": [tensor("x", [1, 3], [1, 2, 3])], **fields}


def count_request(n, **parameters):
    inputs = [tensor("n", [], [n], "INT64"), tensor("x", [1], [0])]
    return {"inputs": inputs, "parameters": parameters}


def connect(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), PATIENCE)


class Call:
    """An HTTP request that has been sent, on a connection of its own."""

    def __init__(self, server, path, body=None, headers=None):
        self.connection = http.client.HTTPConnection(server.http, timeout=PATIENCE)
        content = json.dumps(body) if isinstance(body, dict) else body
        self.connection.request("GET" if body is None else "POST", path, content, headers or {})

    def result(self):
        """The status and the JSON."""
        with self.connection.getresponse() as response:
            status, content = response.status, response.read()
        self.close()
        return status, json.loads(content)

    def data(self):
        status, reply = self.result()
        assert status == 200, reply
        return reply["outputs"][0]["data"]

    def error(self, status):
        found, reply = self.result()
        assert (found, list(reply)) == (status, ["error"]), reply
        return reply["error"]

    def close(self):
        self.connection.close()


def infer(server, model, body, headers=None):
    return Call(server, f"/v2/models/{model}/infer", body, headers)


def metric(server, name, **labels):
    """The sum of the samples with these labels."""
    call = Call(server, "/metrics")
    families = text_string_to_metric_families(call.connection.getresponse().read().decode())
    call.close()
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_in_flight(server, count):
    wait_until(lambda: metric(server, "plait_requests_in_flight") == count)


def hold(server):
    """Takes a stream of `count` until the call is closed."""
    before = metric(server, "plait_requests_in_flight")
    call = infer(server, "count", count_request(FOR_EVER))
    wait_for_in_flight(server, before + 1)
    wait_until(lambda: metric(server, "plait_queue_depth") == 0)
    return call
