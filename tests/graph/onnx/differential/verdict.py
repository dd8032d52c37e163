"""Makes the graph of a seed, and holds Plait to what ONNX Runtime and onnx's evaluator agree on.

python -m tests.graph.onnx.differential.verdict SEED [LAST_SEED] [--device NAME] [--save FOLDER]
"""

import argparse
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

import plait
from tests.graph.onnx.differential.draft import Draft, Value, distance, evaluator_of, session_of
from tests.graph.onnx.differential.exact import exact_outputs
from tests.graph.onnx.differential.recipes import RECIPES

FEWEST_NODES = 3
# Plait may be this many times as far from a peer as the peers may be from each other.
MARGIN = 8


@dataclass
class Verdict:
    model: onnx.ModelProto
    # The inputs of the requests on which Plait was judged.
    feeds: list[dict[str, np.ndarray]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def grow(seed: int) -> tuple[Draft, list[Value]]:
    """A graph and its outputs. Most inner values are not outputs, which leaves them to be fused."""
    g = Draft(seed)
    steps = g.number(3, 7)
    for _ in range(60):
        before = len(g.nodes)
        with g.attempt():
            g.pick(RECIPES)(g)
        steps -= len(g.nodes) > before
        if steps == 0:
            break
    read = {name for node in g.nodes for name in node.input}
    return g, [y for y in g.values if y.name not in read or g.chance(0.1)]


def difference(
    y: Value,
    request: int,
    actual: np.ndarray,
    peers: list[np.ndarray],
    exact: np.ndarray | None = None,
) -> str | None:
    """Where the peers give NaN or infinity, the `exact` value is right too."""
    first, second = peers
    if (actual.dtype, actual.shape) != (first.dtype, first.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {first.dtype}{list(first.shape)}"
    tolerance = y.tolerance(request)
    wrong = (distance(first, second) <= tolerance) & (distance(actual, first) > MARGIN * tolerance)
    if exact is not None and exact.shape == actual.shape and actual.dtype == np.float32:
        exact = exact.astype(np.float32)
        is_exact = distance(actual, exact) <= MARGIN * Value("", [[exact] * 3]).tolerance(0)
        wrong &= np.isfinite(first) | ~is_exact
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return f"has {wrong.sum()} of {wrong.size} wrong: {actual[at]} at {at}, not {first[at]}"


def judge(core: plait.Core, seed: int, device: str = "cpu") -> Verdict:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        g, outputs = grow(seed)
        verdict = Verdict(g.model(outputs))
        if len(g.nodes) < FEWEST_NODES:
            return verdict
        try:
            peers = session_of(verdict.model), evaluator_of(verdict.model)
            expected = {r: [peer.run(None, g.feed(r)) for peer in peers] for r in g.requests}
        except Exception:
            # A peer may refuse as a whole what it took node by node.
            return verdict
        model = None
        for request, results in expected.items():
            pairs = [[np.asarray(y) for y in pair] for pair in zip(*results, strict=True)]
            shapes = [y.runs[request][0].shape for y in outputs]
            if any(y.shape != s for pair, s in zip(pairs, shapes, strict=True) for y in pair):
                continue
            verdict.feeds.append(g.feed(request))
            label = f"seed {seed}, request {len(verdict.feeds) - 1}"
            try:
                model = model or core.compile(
                    verdict.model.SerializeToString(), device=device, threads=1 + seed % 2
                )
                actual = model.infer(verdict.feeds[-1])
            except plait.Error as error:
                verdict.faults.append(f"{label}: {error}")
                continue
            for index, (y, pair) in enumerate(zip(outputs, pairs, strict=True)):
                found = difference(y, request, actual[y.name], pair)
                if found and (exact := exact_outputs(verdict.model, verdict.feeds[-1])):
                    found = difference(y, request, actual[y.name], pair, exact[index])
                if found:
                    verdict.faults.append(f"{label}: {y.name} {found}")
        return verdict


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Judges random graphs, and prints those that fail."
    )
    parser.add_argument("seed", type=int)
    parser.add_argument("last_seed", type=int, nargs="?")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--save", type=Path, help="a folder for their models and inputs")
    options = parser.parse_args()
    core, failed = plait.Core(), 0
    for seed in range(options.seed, (options.last_seed or options.seed) + 1):
        verdict = judge(core, seed, options.device)
        if verdict.faults or options.last_seed is None:
            print(onnx.printer.to_text(verdict.model), *verdict.faults, sep="\n", flush=True)
            if options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                onnx.save(verdict.model, options.save / f"{seed}.onnx")
                for index, feed in enumerate(verdict.feeds):
                    np.savez(options.save / f"{seed}-{index}.npz", **feed)
        failed += bool(verdict.faults)
    print(f"{failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
