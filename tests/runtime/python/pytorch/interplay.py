"""PyTorch's tensors, imports and data loaders."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader

import plait
from tests.runtime.python import models
from tests.runtime.python.interpreter import assert_imports_in

X = np.arange(6, dtype=np.float32).reshape(2, 3)
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.mark.parametrize(("name", "dtype"), [("float", torch.float), ("bfloat16", torch.bfloat16)])
def test_tensors_are_read(name, dtype):
    model = plait.Core().compile(models.transpose(name))
    x = torch.from_numpy(X).to(dtype)
    assert_array_equal(model.infer({"x": x})["y"].astype(np.float32), X.T)
    assert_array_equal(model.infer({"x": x.T[1:]})["y"].astype(np.float32), X[:, 1:])
    with pytest.raises(plait.Error, match="detach"):
        plait.Core().compile(models.transpose()).infer({"x": torch.ones(1, 1, requires_grad=True)})


@pytest.mark.parametrize(
    "order", ["plait, torch, onnx, onnxruntime", "torch, onnxruntime, plait, onnx"]
)
def test_it_imports_in_any_order(order):
    assert_imports_in(order)


@dataclass
class Outputs:
    model: plait.Model

    def __getitem__(self, size):
        return self.model.infer({"x": models.shift(size)})


def loader(model, method, sizes):
    options = {"num_workers": 2, "multiprocessing_context": method, "timeout": 60}
    return DataLoader(Outputs(model), batch_size=None, sampler=sizes, **options)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_run_the_model_of_a_busy_parent(method):
    model, sizes = plait.Core().compile(models.power(), threads=2), range(2, 10)
    models.assert_is_power(model.infer({"x": models.shift(64)}), 64)
    futures = [model.submit({"x": models.shift(64)}) for _ in range(16)]
    for size, outputs in zip(sizes, loader(model, method, sizes), strict=True):
        models.assert_is_power({"y": outputs["y"].numpy()}, size)
    for future in futures:
        models.assert_is_power(future.result(), 64)


def test_on_opencl_forked_workers_say_to_spawn():
    model = plait.Core().compile(models.transpose(), device="opencl")
    results = iter(loader(model, "fork", [2]))
    with pytest.raises(plait.Error, match="spawn"):
        next(results)
    assert list(results) == []  # Which ends the workers.
