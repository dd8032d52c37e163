"""Logits processors for the tests, which servers import too."""

import os
import time
from pathlib import Path

import numpy as np


class Say:
    """Makes the model say this, and then end."""

    def __init__(self, text, tokenizer):
        self.left = tokenizer.encode(text + "<end>").ids

    def __call__(self, tokens, logits):
        forced = np.full_like(logits, -np.inf)
        forced[self.left.pop(0) if self.left else 0] = 0
        return forced


class Fill:
    def __init__(self, value):
        self.value = float(value)

    def __call__(self, tokens, logits):
        logits[:] = self.value


class Fail:
    def __init__(self, after=0, crash=False):
        self.left, self.crash = after, crash

    def __call__(self, tokens, logits):
        self.left -= 1
        if self.left < 0 and self.crash:
            os._exit(9)
        if self.left < 0:
            raise ValueError("out of patience")


class Gate:
    """Lets some tokens through, and the others once `folder` has `open`. Leaves `waiting` there."""

    def __init__(self, folder, after=0):
        self.folder, self.left = Path(folder), after

    def __call__(self, tokens, logits):
        self.left -= 1
        while self.left < 0 and not (self.folder / "open").exists():
            (self.folder / "waiting").touch()
            time.sleep(0.005)


ALL = {each.__name__: each for each in (Say, Fill, Fail, Gate)}
