"""Models from packages and from other exporters, each compiled once for several shapes."""

import pytest

import plait
from tests.support.accuracy import Oracle
from tests.support.classical import ENSEMBLES
from tests.support.shipped import QUANTISED_LSTMS, RESNET50_QDQ, SHIPPED

MODELS = SHIPPED | QUANTISED_LSTMS | ENSEMBLES | {"resnet50-qdq": RESNET50_QDQ}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_onnx_runtime_and_weaves_to_the_same_bits(name):
    model = MODELS[name]
    requests = model.requests()
    compiled = plait.Core().compile(model.path(), device="cpu", hint="throughput", streams=1)
    outputs = [compiled.infer(request) for request in requests]
    verdict = Oracle(model, requests).judge(outputs)
    assert verdict, str(verdict)
    futures = [compiled.submit(request) for request in requests * 2]
    for future, lone in zip(futures, outputs * 2, strict=True):
        for output, array in lone.items():
            assert future.result()[output].tobytes() == array.tobytes(), output
