"""Greedy generation against ONNX Runtime and llama.cpp: alone, 16 at once, in long contexts."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from bench import machine
from bench.drivers.plait_runner import PROGRAM
from bench.peers.llamacpp import decode, tune
from bench.peers.runtimes import OnnxRuntime, Setup
from tests.support.models import language_model
from tests.support.prompts import PROMPTS

Ids = list[int]
# The tokens of one request, and the seconds at which each was ready.
Result = tuple[Ids, list[float]]
Generate = Callable[[list[Ids], int], list[Result]]

AT_ONCE = 16
CONTEXTS = (100, 1000)
# How far below the best logit a token may be where Plait and llama.cpp part. llama.cpp rounds to
# f16 in GELU, and in attention with most settings.
NEAR_TIE = 0.05


def through_plait(process: "subprocess.Popen[str]") -> Generate:
    def generate(prompts: list[Ids], count: int) -> list[Result]:
        assert process.stdout is not None
        numbers = [number for prompt in prompts for number in (len(prompt), *prompt)]
        print(count, *numbers, file=process.stdin, flush=True)
        lines = [process.stdout.readline().split() for _ in prompts]
        return [([*map(int, line[::2])], [*map(float, line[1::2])]) for line in lines]

    return generate


class Reference:
    """ONNX Runtime. The cache's arrays are its own, not copies."""

    def __init__(self, model: Path, threads: int) -> None:
        self.session = OnnxRuntime(model, [], Setup(1, threads)).sessions[0]
        pasts = [p for p in self.session.get_inputs() if p.name.startswith("past_key_values.")]
        self.outputs = ["logits", *(p.name.replace("past_key_values", "present") for p in pasts)]
        self.empty = {p.name: np.zeros((1, p.shape[1], 0, p.shape[3]), np.float32) for p in pasts}

    def generate(self, prompts: list[Ids], count: int) -> list[Result]:
        """One request after another."""
        start = time.perf_counter()
        return [self._continue(prompt, count, start) for prompt in prompts]

    def gaps(self, prompt: Ids, tokens: Ids) -> list[float]:
        """How far each token's logit is below the best, given the tokens before it."""
        logits = self._step(prompt + tokens[:-1], 0, self.empty)[0][-len(tokens) :]
        return list(logits.max(axis=1) - logits[np.arange(len(tokens)), tokens])

    def tokens(self, prompt: Ids, count: int) -> Iterator[int]:
        tokens, cache, seen = list(prompt), self.empty, 0
        for _ in range(count):
            logits, cache = self._step(tokens, seen, cache)
            seen = len(tokens)
            tokens.append(int(logits[-1].argmax()))
            yield tokens[-1]

    def _continue(self, prompt: Ids, count: int, start: float) -> Result:
        timed = [(token, time.perf_counter() - start) for token in self.tokens(prompt, count)]
        return [token for token, _ in timed], [seconds for _, seconds in timed]

    def _step(self, tokens: Ids, seen: int, cache: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        logits, *presents = self.session.run(
            self.outputs,
            {
                "input_ids": np.array([tokens[seen:]]),
                "attention_mask": np.ones((1, len(tokens)), np.int64),
                "position_ids": np.arange(seen, len(tokens))[None],
                **cache,
            },
        )
        return logits[0], dict(zip(self.empty, presents, strict=True))


def rate(results: list[Result]) -> float:
    """Tokens a second, with the time of the prompts."""
    return sum(len(tokens) for tokens, _ in results) / max(times[-1] for _, times in results)


def through_llama_cpp(decoder: decode.Decoder, prompts: list[Ids], count: int) -> Generate:
    """With the settings that are fastest for that work."""
    machine.wait_until_idle()
    settings = tune.fastest(lambda each: rate(decoder.generate(each, prompts, count)))
    print(f"  llama.cpp is fastest with {settings}", flush=True)
    return partial(decoder.generate, settings)


def near_ties(
    reference: Reference, prompts: list[Ids], ours: list[Result], theirs: list[Result]
) -> list[float]:
    """The widest gap for each request on which Plait and llama.cpp part. Any other cause fails."""
    ties = []
    for prompt, (our, _), (their, _) in zip(prompts, ours, theirs, strict=True):
        if our != their:
            ties.append(float(np.max(reference.gaps(prompt, our) + reference.gaps(prompt, their))))
            if len(our) != len(their) or not ties[-1] <= NEAR_TIE:
                sys.exit(
                    f"error: Plait gives {our} and llama.cpp {their}: {ties[-1]:.3f} is no tie"
                )
    return ties


def compare(
    plait: Generate,
    reference: Reference,
    llama_cpp: Generate,
    prompts: list[Ids],
    count: int,
    rounds: int,
) -> None:
    turns = {
        "ONNX Runtime": (reference.generate, 1),
        "Plait alone": (plait, 1),
        "llama.cpp at once": (llama_cpp, len(prompts)),
        "Plait at once": (plait, len(prompts)),
    }
    rates: dict[str, list[float]] = {name: [] for name in turns}
    ties = []
    for first in range(rounds):
        # Each round checks another prompt against ONNX Runtime.
        turned = prompts[first % len(prompts) :] + prompts[: first % len(prompts)]
        results = {}
        for name, (generate, requests) in turns.items():
            machine.wait_until_idle()
            results[name] = generate(turned[:requests], count)
            rates[name].append(rate(results[name]))
        theirs = results.pop("llama.cpp at once")
        firsts = [each[0][0] for each in results.values()]
        if firsts != firsts[:1] * len(firsts):
            sys.exit(f"error: the tokens differ: {firsts}")
        ties += near_ties(reference, turned, results["Plait at once"], theirs)
    medians = {name: statistics.median(each) for name, each in rates.items()}
    for name, median in medians.items():
        ratios = f"{median / medians['ONNX Runtime']:7.2f}x"
        if name == "Plait at once":
            ratios += f"{median / medians['llama.cpp at once']:7.2f}x llama.cpp"
        print(f"  {name:18}{median:7.1f} tokens/s{ratios}")
    total = rounds * len(prompts)
    rest = f"; the rest part at ties within {max(ties):.3f}" if ties else ""
    print(f"  llama.cpp has Plait's tokens in {total - len(ties)} of {total} requests{rest}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./plait generation", description=__doc__)
    parser.add_argument("--model", choices=["distilgpt2", "smollm2"], action="append")
    parser.add_argument("--tokens", type=int, default=64, help="for each prompt (default: 64)")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each (default: 3)")
    arguments = parser.parse_args()
    if arguments.tokens < 1 or arguments.rounds < 1:
        parser.error("--tokens and --rounds must be above 0")
    cores = machine.physical_cores()
    os.sched_setaffinity(0, cores)
    print(f"{machine.cpu_name()}, {len(cores)} cores, medians of {arguments.rounds} rounds")
    print(decode.build())
    for name in arguments.model or ["distilgpt2", "smollm2"]:
        folder = language_model(name)
        model = folder / "onnx/model.onnx"
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        prompts = [tokenizer.encode(prompt).ids for prompt in PROMPTS[:AT_ONCE]]
        command = [str(PROGRAM.with_name("plait_generate_load")), str(model), str(len(cores))]
        pipe = subprocess.PIPE
        with (
            subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process,
            decode.Decoder(name, len(cores)) as decoder,
        ):
            plait, reference = through_plait(process), Reference(model, len(cores))
            runtimes = {"Plait": plait, "ONNX Runtime": reference.generate}
            for generate in runtimes.values():
                generate(prompts[:1], 2)
            print(name, flush=True)
            llama_cpp = through_llama_cpp(decoder, prompts, arguments.tokens)
            compare(plait, reference, llama_cpp, prompts, arguments.tokens, arguments.rounds)
            for length in CONTEXTS:
                for runtime, generate in runtimes.items():
                    machine.wait_until_idle()
                    ((_, times),) = generate([np.resize(prompts[0], length).tolist()], 16)
                    each = statistics.median(np.diff(times)) * 1e3
                    prompt = f"{length}, read in {times[0]:.2f} s"
                    print(f"  {runtime:18}{each:7.1f} ms a token after {prompt}")


if __name__ == "__main__":
    main()
