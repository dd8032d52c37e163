"""What a cached prefix saves SmolLM2-135M, and what a schema costs it, from Python."""

import argparse
import json
import os
import statistics
import sys
import time
import uuid
from typing import Any

import jsonschema
import numpy as np

import plait
from bench import machine
from tests.support.models import language_model
from tests.support.prompts import PROMPTS
from tests.support.schemas import COLOUR, COUNT, FLAG, record, several

PREFIX = 1024
TEXT = {"type": "string", "maxLength": 40}
LOOM = record(name=TEXT, year=COUNT, colour=COLOUR, works=FLAG, owner=record(name=TEXT, town=TEXT))
SCHEMA = record(looms=several(LOOM, 2, 2))
QUESTION = [{"role": "user", "content": "Describe two looms in JSON."}]


def first_token(generator: plait.Generator, prompt: list[int], salt: str) -> tuple[float, Any, int]:
    """The seconds until it, four tokens with their log-probabilities, and the cached count."""
    machine.wait_until_idle()
    start = time.perf_counter()
    generation = generator.generate(prompt, max_tokens=4, log_probabilities=1, cache_salt=salt)
    first = next(generation)
    return time.perf_counter() - start, [first, *generation], generation.cached_tokens


def prefixes(generator: plait.Generator, rounds: int) -> None:
    questions = [generator.tokenizer.encode(prompt).ids for prompt in PROMPTS]
    prefix = np.resize(np.concatenate(questions), PREFIX).tolist()
    for length in 16, 64:
        times = []
        for turn in range(rounds):
            # The cached request has another question than the one that left the prefix.
            earlier, asked = (
                prefix + np.resize(questions[(turn + n) % len(questions)], length).tolist()
                for n in range(2)
            )
            salt = uuid.uuid4().hex
            first_token(generator, earlier, salt)
            slow, computed, none = first_token(generator, asked, uuid.uuid4().hex)
            fast, reused, count = first_token(generator, asked, salt)
            if (reused, none, count) != (computed, 0, PREFIX):
                sys.exit(f"error: with {count} cached, {reused}; with {none}, {computed}")
            times.append((slow, fast))
        slow, fast = np.median(times, axis=0) * 1e3
        print(
            f"First token behind {PREFIX} tokens and {length} new ones: "
            f"{slow:.0f} ms uncached, {fast:.1f} ms cached, {slow / fast:.1f}x"
        )


def decode(generator: plait.Generator, options: list[dict[str, Any]]) -> tuple[float, list[Any]]:
    """The seconds for all the requests, and each one's tokens."""
    machine.wait_until_idle()
    start = time.perf_counter()
    started = [generator.generate(QUESTION, temperature=0.7, **each) for each in options]
    replies = [list(each) for each in started]
    return time.perf_counter() - start, replies


def schemas(generator: plait.Generator, rounds: int) -> None:
    for at_once in 1, 16:
        rates = []
        for turn in range(rounds):
            seeds = range(turn * at_once, (turn + 1) * at_once)
            kept = [{"seed": seed, "json_schema": SCHEMA, "max_tokens": 1000} for seed in seeds]
            under, replies = decode(generator, kept)
            for reply in replies:
                jsonschema.validate(json.loads("".join(token.text for token in reply)), SCHEMA)
            # The same lengths, so that the passes have as many rows.
            lengths = [len(reply) for reply in replies]
            free = [{"seed": 0, "stop_tokens": [], "max_tokens": length} for length in lengths]
            without, replies = decode(generator, free)
            if [len(reply) for reply in replies] != lengths:
                sys.exit("error: a reply without a schema has ended early")
            rates.append((sum(lengths) / without, sum(lengths) / under))
        without, under = np.median(rates, axis=0)
        ratio = statistics.median(kept / free for free, kept in rates)
        print(
            f"Decoding, {at_once} at once: {without:.1f} tokens/s without a schema, "
            f"{under:.1f} under one, {ratio:.2f}x"
        )


def main() -> None:
    parts = {"prefixes": prefixes, "schemas": schemas}
    parser = argparse.ArgumentParser(prog="./plait replies", description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each (default: 5)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be above 0")
    cores = machine.physical_cores()
    os.sched_setaffinity(0, cores)
    print(f"{machine.cpu_name()}, {len(cores)} cores, medians of {arguments.rounds} rounds")
    generator = plait.Generator(language_model("smollm2"), device="cpu", threads=len(cores))
    # The first schema has the tokenizer indexed.
    generator.generate(QUESTION, json_schema=SCHEMA, max_tokens=2).text()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](generator, arguments.rounds)


if __name__ == "__main__":
    main()
