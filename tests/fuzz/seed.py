"""Writes a fuzzer's first inputs, made from the cases of ONNX's backend suite."""

import argparse
import hashlib
import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import seed_extensions
import seed_requests
from onnx.backend.test.case.node import collect_testcases

LARGEST = 8192


def is_tensor(value):
    return isinstance(value, np.ndarray | np.generic)


def with_constants(model, arrays, first):
    """From input `first` on, inputs become initializers; those before get symbolic sizes."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    for index, (declared, array) in enumerate(zip(result.graph.input, arrays, strict=False)):
        if index < first:
            for axis, size in enumerate(declared.type.tensor_type.shape.dim):
                size.dim_param = f"s{axis}"
        elif isinstance(array, onnx.TensorProto):
            result.graph.initializer.append(array)
            result.graph.initializer[-1].name = declared.name
        elif is_tensor(array):
            result.graph.initializer.append(onnx.numpy_helper.from_array(array, declared.name))
    return result


def importer(case):
    # The long expansions of functions are slow, and hold only operators that have their own cases.
    if len(case.model.graph.node) > 12:
        return
    yield case.model.SerializeToString()
    for first in (0, 1):
        yield with_constants(case.model, case.data_sets[0][0], first).SerializeToString()


def npy(case):
    for array in filter(is_tensor, case.data_sets[0][0]):
        if array.dtype.kind in "biuf" and array.size <= 16:
            swapped = np.array(array, array.dtype.newbyteorder(), order="F")
            for each, version in [(np.asarray(array), (1, 0)), (swapped, (3, 0))]:
                file = io.BytesIO()
                np.lib.format.write_array(file, each, version)
                yield file.getvalue()


def requests(case):
    for array in filter(is_tensor, case.data_sets[0][0]):
        yield from seed_requests.requests(np.asarray(array))


def main():
    targets = {"importer": importer, "npy": npy, "requests": requests}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=targets)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
        seeds = [content for case in cases for content in targets[arguments.target](case)]
        if arguments.target == "importer":
            seeds += [model.SerializeToString() for model in seed_extensions.models()]
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for content in seeds:
        if len(content) <= LARGEST:
            (arguments.folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


if __name__ == "__main__":
    main()
