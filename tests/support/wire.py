"""Clients that send bytes which were encoded beforehand, and so leave the cores to the server."""

import asyncio
import re
from typing import Any, Protocol

import grpc
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

from tests.support.traffic import Tensors

SERVICE = "/inference.GRPCInferenceService/"
# Without the first, channels would share one connection.
CHANNEL_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


class QueueFull(Exception):
    pass


class Connection(Protocol):
    """One request at a time."""

    def __init__(self, address: str) -> None: ...
    @staticmethod
    def encode(model: str, inputs: Tensors, priority: int = 0) -> bytes: ...
    @staticmethod
    def decode(reply: Any, output: str) -> Any: ...
    async def send(self, request: bytes) -> Any: ...
    async def close(self) -> None: ...


def triton_inputs(client: Any, inputs: Tensors, **options: object) -> list[Any]:
    """`client` is tritonclient's module for HTTP or for gRPC."""
    tensors = []
    for name, array in inputs.items():
        tensors.append(client.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        tensors[-1].set_data_from_numpy(array, **options)
    return tensors


def header_number(head: bytes, name: bytes) -> int:
    found = re.search(rb"\r\n" + name + rb": (\d+)", head)
    return int(found[1]) if found else 0


class BinaryHttp:
    def __init__(self, address: str) -> None:
        self.host, _, self.port = address.rpartition(":")
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    @staticmethod
    def encode(model: str, inputs: Tensors, priority: int = 0) -> bytes:
        body, json_size = triton_http.InferenceServerClient.generate_request_body(
            triton_inputs(triton_http, inputs), priority=priority
        )
        head = (
            f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: plait\r\n"
            f"Content-Length: {len(body)}\r\nInference-Header-Content-Length: {json_size}\r\n\r\n"
        )
        return head.encode() + bytes(body)

    @staticmethod
    def decode(reply: Any, output: str) -> Any:
        head, body = reply
        json_size = header_number(head, b"Inference-Header-Content-Length")
        result = triton_http.InferResult.from_response_body(body, header_length=json_size)
        return result.as_numpy(output)

    async def send(self, request: bytes) -> Any:
        self.streams = self.streams or await asyncio.open_connection(self.host, self.port)
        reader, writer = self.streams
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(header_number(head, b"Content-Length"))
        if head.startswith(b"HTTP/1.1 429"):
            raise QueueFull
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(body.decode())
        return head, body

    async def close(self) -> None:
        if self.streams:
            self.streams[1].close()


class Grpc:
    def __init__(self, address: str) -> None:
        self.channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        self.call = self.channel.unary_unary(SERVICE + "ModelInfer")

    @staticmethod
    def encode(model: str, inputs: Tensors, priority: int = 0) -> bytes:
        request = service_pb2.ModelInferRequest(model_name=model)
        request.parameters["priority"].uint64_param = priority
        for name, array in inputs.items():
            datatype = np_to_triton_dtype(array.dtype)
            request.inputs.add(name=name, datatype=datatype, shape=array.shape)
            request.raw_input_contents.append(array.tobytes())
        return bytes(request.SerializeToString())

    @staticmethod
    def decode(reply: Any, output: str) -> Any:
        response = service_pb2.ModelInferResponse.FromString(reply)
        return triton_grpc.InferResult(response).as_numpy(output)

    async def send(self, request: bytes) -> Any:
        try:
            return await self.call(request)
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise QueueFull from None
            raise

    async def close(self) -> None:
        await self.channel.close()
