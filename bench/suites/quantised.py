"""SmolLM2-135M in 4 bits against llama.cpp's Q4_0, and its prefill in int8 against ONNX Runtime."""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from bench import machine
from bench.drivers.plait_runner import PROGRAM
from bench.peers.llamacpp import decode, tune
from bench.suites import quantised_models as models
from bench.suites.generation import AT_ONCE, Generate, Ids, Reference, Result, rate, through_plait
from tests.support.models import language_model
from tests.support.prompts import PROMPTS

PREFILL = 512
NEW_TOKENS = 64
# Rounding the activations to 8 bits moves the logits, and so picks among tokens that are close.
# These bound how far a token is below the best one: the worst, and the mean over a run.
WORST_GAP = 1.0
MEAN_GAP = 0.03


@dataclass(frozen=True)
class Work:
    name: str
    # The prompts of a round. No two rounds share a long prefix, which Plait would not compute.
    prompts: Callable[[int], list[Ids]]
    count: int
    rate: Callable[[list[Result]], float]


def works() -> list[Work]:
    tokenizer = Tokenizer.from_file(str(language_model(models.NAME) / "tokenizer.json"))
    short = [tokenizer.encode(prompt).ids for prompt in PROMPTS]
    text = tokenizer.encode("\n\n".join(PROMPTS)).ids

    def long(turn: int) -> list[Ids]:
        return [np.resize(np.roll(text, -7 * turn), PREFILL).tolist()]

    def some(count: int, turn: int) -> list[Ids]:
        return [short[(turn + i) % len(short)] for i in range(count)]

    def decoding(results: list[Result]) -> float:
        ((_, times),) = results
        return (len(times) - 1) / (times[-1] - times[0])

    return [
        Work(f"prefill of {PREFILL}", long, 1, lambda results: PREFILL * rate(results)),
        Work("one decode", partial(some, 1), NEW_TOKENS, decoding),
        Work(f"{AT_ONCE} at once", partial(some, AT_ONCE), NEW_TOKENS, rate),
    ]


@contextmanager
def plait_with(model: Path, threads: int) -> Iterator[Generate]:
    command = [str(PROGRAM.with_name("plait_generate_load")), str(model), str(threads)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        yield through_plait(process)


def check(name: str, gaps: list[float]) -> str:
    found = f"below the best logit by {np.mean(gaps):.3f}, at most {np.max(gaps):.2f}"
    if not (np.max(gaps) <= WORST_GAP and np.mean(gaps) <= MEAN_GAP):
        sys.exit(f"error: the tokens of {name} are {found}")
    return found


def race(work: Work, runtimes: dict[str, tuple[Generate, Reference]], rounds: int) -> None:
    """The first runtime is the peer. Each is checked against its reference, in f32."""
    rates: dict[str, list[float]] = {name: [] for name in runtimes}
    gaps: dict[str, list[float]] = {name: [] for name in runtimes}
    for generate, _ in runtimes.values():
        generate(work.prompts(rounds), min(work.count, 2))
    for turn in range(rounds):
        prompts = work.prompts(turn)
        for name, (generate, reference) in runtimes.items():
            machine.wait_until_idle()
            results = generate(prompts, work.count)
            rates[name].append(work.rate(results))
            if any(len(tokens) != work.count for tokens, _ in results):
                sys.exit(f"error: {name} stopped early")
            # Another request of the round each time.
            checked = 3 * turn % len(prompts)
            gaps[name].extend(reference.gaps(prompts[checked], results[checked][0]))
    peer = next(iter(rates.values()))
    for name, own in rates.items():
        ratios = np.divide(own, peer)
        spread = f"{np.median(ratios):5.2f}x ({ratios.min():.2f} to {ratios.max():.2f})"
        found = check(name, gaps[name])
        print(f"  {name:28}{statistics.median(own):6.0f} tokens/s {spread}  {found}", flush=True)


def tuned(decoder: decode.Decoder, work: Work) -> Generate:
    machine.wait_until_idle()
    prompts = work.prompts(0)
    settings = tune.fastest(lambda each: work.rate(decoder.generate(each, prompts, work.count)))
    print(f"{work.name}: llama.cpp is fastest with {settings}", flush=True)
    return partial(decoder.generate, settings)


def in_4_bits(chosen: list[Work], threads: int, rounds: int) -> None:
    print(decode.build())
    exact, f32_head = models.q4_0(accuracy_level=0), models.q4_with_f32_head()
    reference = Reference(exact, threads)
    with (
        decode.Decoder(models.NAME, threads, quantised=True) as decoder,
        plait_with(models.q4_0(accuracy_level=4), threads) as in_integers,
        plait_with(exact, threads) as in_f32,
        plait_with(f32_head, threads) as with_f32_head,
    ):
        ours = {
            "Plait": (in_integers, reference),
            "  without accuracy_level": (in_f32, reference),
            "  and with an f32 head": (with_f32_head, Reference(f32_head, threads)),
        }
        for work in chosen:
            peer = {"llama.cpp": (tuned(decoder, work), reference)}
            race(work, peer | ours, rounds)


def in_int8(work: Work, threads: int, rounds: int) -> None:
    print(f"{work.name}, in int8")
    reference = Reference(language_model(models.NAME) / "onnx/model.onnx", threads)
    peer = Reference(models.int8(), threads)
    with plait_with(models.int8(), threads) as plait:
        runtimes = {"ONNX Runtime": (peer.generate, reference), "Plait": (plait, reference)}
        race(work, runtimes, rounds)


def main() -> None:
    parts = ["prefill", "decode", "at-once", "int8"]
    parser = argparse.ArgumentParser(prog="./plait quantised", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each (default: 5)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be above 0")
    only = arguments.only or parts
    cores = machine.physical_cores()
    os.sched_setaffinity(0, cores)
    print(f"{machine.cpu_name()}, {len(cores)} cores, medians of {arguments.rounds} rounds")
    every = works()
    if chosen := [work for part, work in zip(parts, every, strict=False) if part in only]:
        in_4_bits(chosen, len(cores), arguments.rounds)
    if "int8" in only:
        in_int8(every[0], len(cores), arguments.rounds)


if __name__ == "__main__":
    main()
