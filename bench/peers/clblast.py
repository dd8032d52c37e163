"""CLBlast's f32 matmul, on the first device of the first OpenCL platform."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

ANY_DEVICE, COPY_HOST_POINTER, DEVICE_NAME = 0xFFFFFFFF, 1 << 5, 0x102B
ROW_MAJOR, AS_IS, TRANSPOSED = 101, 111, 112


def library(name: str) -> ctypes.CDLL:
    own = Path(sys.prefix, "lib", name)
    return ctypes.CDLL(str(own) if own.exists() else name)


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"OpenCL or CLBlast gave error {status}")


class ClBlast:
    def __init__(self) -> None:
        self.cl, self.blas = library("libOpenCL.so.1"), library("libclblast.so.1")
        platform, device = c_void_p(), c_void_p()
        check(self.cl.clGetPlatformIDs(1, byref(platform), None))
        check(self.cl.clGetDeviceIDs(platform, c_uint64(ANY_DEVICE), 1, byref(device), None))
        name = ctypes.create_string_buffer(256)
        check(self.cl.clGetDeviceInfo(device, DEVICE_NAME, c_size_t(len(name)), name, None))
        self.device_name = name.value.decode()
        self.context = self.create("Context", None, 1, byref(device), None, None)
        self.queue = self.create("CommandQueue", self.context, device, c_uint64(0))

    def create(self, kind: str, *arguments: Any) -> c_void_p:
        function, status = getattr(self.cl, f"clCreate{kind}"), ctypes.c_int()
        function.restype = c_void_p
        handle = c_void_p(function(*arguments, byref(status)))
        check(status.value)
        return handle

    def buffer(self, matrix: Matrix) -> c_void_p:
        dense, flags = np.ascontiguousarray(matrix), c_uint64(COPY_HOST_POINTER)
        address = c_void_p(dense.ctypes.data)
        return self.create("Buffer", self.context, flags, c_size_t(dense.nbytes), address)

    def product(self, x: Matrix, w: Matrix, transposed: bool) -> tuple[Callable[[], None], Matrix]:
        """A function that multiplies on the device and copies nothing, and its result."""
        (rows, depth), columns = x.shape, w.shape[1]
        y = np.zeros((rows, columns), np.float32)
        left, right, result = map(self.buffer, (x, w.T if transposed else w, y))
        zero = c_size_t(0)
        arguments = [
            *(ROW_MAJOR, AS_IS, TRANSPOSED if transposed else AS_IS),
            *map(c_size_t, (rows, columns, depth)),
            *(c_float(1), left, zero, c_size_t(depth)),
            *(right, zero, c_size_t(depth if transposed else columns)),
            *(c_float(0), result, zero, c_size_t(columns)),
        ]

        def multiply() -> None:
            check(self.blas.CLBlastSgemm(*arguments, byref(self.queue), None))
            check(self.cl.clFinish(self.queue))

        multiply()
        target = c_size_t(y.nbytes), c_void_p(y.ctypes.data)
        check(self.cl.clEnqueueReadBuffer(self.queue, result, 1, zero, *target, 0, None, None))
        return multiply, y
