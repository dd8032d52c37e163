"""The rows of ./plait compare."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.peers.batches import Batching, PaddedSentences, VoiceStreams
from bench.peers.runtimes import VERSIONS
from tests.support import classical, traffic
from tests.support.models import MINILM, MODELS, RESNET50, Model, Precision
from tests.support.shipped import RESNET50_QDQ, SHIPPED, voice_activity
from tests.support.traffic import Tensors

ONNX_RUNTIME = "ONNX Runtime"
# The rows whose names start with one of these have a geometric mean in the summary.
MODEL_ROWS = "model-"
SHIPPED_ROWS = "shipped-"


@dataclass(frozen=True)
class Workload:
    title: str
    model: Model
    requests: Callable[[], list[Tensors]]
    # With 1, the figure is the median latency; with more, the throughput.
    in_flight: int = 1
    # The model's real traffic has one shape, so the peers may compile for it.
    fixed_shape: bool = False
    # Plait also runs without weaving.
    weaves: bool = False
    # The peers are also given the requests in batches.
    batching: Batching | None = None
    # Each runtime has one thread, and Plait is compared with each peer in turn.
    on_one_thread: bool = False
    peers: tuple[str, ...] = tuple(VERSIONS)
    # The runtimes are asked for bf16, and judged as for a model in 16 bits.
    bf16: bool = False


def first_request(model: Model) -> Callable[[], list[Tensors]]:
    return lambda: [model.sample(*model.sizes[0])]


def model_latency(name: str, model: Model) -> Workload:
    title = f"{name}, latency at {'x'.join(map(str, model.sizes[0]))}"
    return Workload(title, model, first_request(model), peers=(ONNX_RUNTIME,))


def in_bf16(workload: Workload) -> Workload:
    model = replace(workload.model, precision=Precision.F16)
    title = f"{workload.title}, in bf16"
    return replace(
        workload, title=title, model=model, peers=("OpenVINO",), batching=None, bf16=True
    )


WORKLOADS = {
    "minilm-16": Workload(
        "MiniLM, latency at 16 tokens", MINILM, lambda: traffic.sentences([16] * 32)
    ),
    "minilm-128": Workload(
        "MiniLM, latency at 128 tokens", MINILM, lambda: traffic.sentences([128] * 8)
    ),
    "minilm-mixed": Workload(
        "MiniLM, throughput at mixed lengths",
        MINILM,
        lambda: traffic.sentences(traffic.mixed_lengths(256)),
        in_flight=64,
        weaves=True,
        batching=PaddedSentences(),
    ),
    "distilbert-mixed": Workload(
        "DistilBERT, throughput at mixed lengths",
        MODELS["distilbert"],
        lambda: traffic.sentences(traffic.mixed_lengths(128), segments=False),
        in_flight=64,
        weaves=True,
        batching=PaddedSentences(),
    ),
    # Dynamic quantisation takes one range for a whole batch, so batching changes the results.
    "minilm-int8-mixed": Workload(
        "MiniLM int8, throughput at mixed lengths",
        MODELS["minilm-int8"],
        lambda: traffic.sentences(traffic.mixed_lengths(256)),
        in_flight=64,
        weaves=True,
    ),
    "resnet50-latency": Workload(
        "ResNet-50, latency", RESNET50, lambda: traffic.images(4), fixed_shape=True
    ),
    "resnet50-throughput": Workload(
        "ResNet-50, throughput",
        RESNET50,
        lambda: traffic.images(16),
        in_flight=64,
        fixed_shape=True,
    ),
    "qdq-resnet50": Workload(
        "ResNet-50 in int8, latency", RESNET50_QDQ, first_request(RESNET50_QDQ), fixed_shape=True
    ),
    "qdq-mobilenet-v2": Workload(
        "MobileNetV2 in int8, latency",
        SHIPPED["mobilenet-v2-qdq"],
        first_request(SHIPPED["mobilenet-v2-qdq"]),
        fixed_shape=True,
    ),
    "rerank-padded": Workload(
        "Reranking 32 padded passages, latency",
        SHIPPED["reranker"],
        first_request(SHIPPED["reranker"]),
        peers=(ONNX_RUNTIME,),
    ),
    "streams-bilstm": Workload(
        "BiLSTM, throughput at mixed lengths",
        SHIPPED["bilstm"],
        lambda: [
            {"input_ids": each["input_ids"]}
            for each in traffic.sentences(traffic.mixed_lengths(128))
        ],
        in_flight=64,
        weaves=True,
        # The model takes no lengths, so the padding shows in its results.
        batching=PaddedSentences(sizes=(8, 4, 16, 32), is_exact=False),
    ),
    "streams-silero": Workload(
        "Silero VAD, throughput of 256 streams",
        SHIPPED["silero"],
        lambda: [voice_activity(1, seed) for seed in range(256)] * 4,
        in_flight=256,
        weaves=True,
        batching=VoiceStreams(),
    ),
}
WORKLOADS |= {
    f"bf16-{name}": in_bf16(WORKLOADS[name])
    for name in ("minilm-mixed", "resnet50-latency", "resnet50-throughput")
}
for name, ensemble in classical.ENSEMBLES.items():
    WORKLOADS[f"trees-{name}-batch"] = model_latency(name, ensemble)
    WORKLOADS[f"trees-{name}-rows"] = Workload(
        f"{name}, throughput of single rows",
        ensemble,
        lambda: [classical.rows(1, seed) for seed in range(1024)],
        in_flight=64,
        weaves=True,
        peers=(ONNX_RUNTIME,),
    )
WORKLOADS |= {MODEL_ROWS + name: model_latency(name, model) for name, model in MODELS.items()}
WORKLOADS |= {
    SHIPPED_ROWS + name: replace(
        model_latency(name, model), peers=tuple(VERSIONS), on_one_thread=True
    )
    for name, model in SHIPPED.items()
}
