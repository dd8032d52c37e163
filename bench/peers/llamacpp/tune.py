"""The search for llama.cpp's fastest settings."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

from bench.peers.llamacpp.decode import Settings

FINALISTS = 3


def fastest(rate: Callable[[Settings], float]) -> Settings:
    """Tries each form of attention, then smaller micro-batches for the best, then the top again."""
    forms = product((False, True), ("f32", "f16"), (False, True))
    rates = {settings: rate(settings) for settings in (Settings(*form) for form in forms)}
    best = max(rates, key=rates.__getitem__)
    for size in (32, 128):
        settings = replace(best, micro_batch=size)
        rates[settings] = rate(settings)
    finalists = sorted(rates, key=rates.__getitem__)[-FINALISTS:]
    return max(finalists, key=lambda settings: rates[settings] + rate(settings))
