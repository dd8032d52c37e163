"""Labels for texts and scores for pairs, as Transformers' pipeline and CrossEncoder give them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from plait import _checks
from plait._error import Error
from plait._text import settings
from plait._text.encoder_inputs import Cutting, Piece, Tokens
from plait._text.files import TextFiles
from plait._text.layers import activation
from plait._text.settings import Settings
from plait._text.task import InputTypes, Json, Task, Vectors, finite, sigmoid, softmax

FUNCTIONS: dict[str, Callable[[Vectors], Vectors]] = {
    "sigmoid": sigmoid,
    "softmax": softmax,
    "none": lambda logits: logits,
}


def marked(results: list[Json], tokens: Tokens) -> list[Json]:
    """Those of a text that was cut say so."""
    return [each | {"truncated": True} for each in results] if tokens.truncated else results


class Labelling(Task):
    """A model whose logits stand for the labels in config.json."""

    output = "logits"

    def __init__(self, files: TextFiles, types: InputTypes) -> None:
        for kind, _ in settings.modules(files):
            if kind != "Transformer":
                raise Error(f"modules.json has a {kind}, which Plait cannot apply", "unsupported")
        transformer = settings.transformer(files, "sequence-classification", "logits", "scores")
        super().__init__(settings.inputs_of(files, transformer), types)
        self._config = config = Settings(files, "", "config.json")
        # Transformers leaves these out where they are its defaults.
        count = config.get("num_labels", _checks.integer, 1, 10**6) or 2
        named = config.get("id2label", _checks.mapping) or {
            str(i): f"LABEL_{i}" for i in range(count)
        }
        self.labels = [named.get(str(index)) for index in range(len(named))]
        if not all(isinstance(label, str) for label in self.labels):
            raise config.damaged("id2label must give a name to each number from 0")

    def describe(self) -> Json:
        numbers = {label: index for index, label in enumerate(self.labels)}
        labels = {"id2label": dict(enumerate(self.labels)), "label2id": numbers}
        return {"reranker" if self.name == "reranking" else "classifier": labels}

    def logits(self, output: Any) -> Vectors:
        logits = finite(output[0], "logits").reshape(output.shape[1:] or 1)
        if logits.shape[-1] != len(self.labels):
            cause = (
                f"it has {len(self.labels)} labels, but the model gives {logits.shape[-1]} scores"
            )
            raise self._config.damaged(cause)
        return logits


class Classification(Labelling):
    """With one label, it reranks too."""

    def __init__(self, files: TextFiles, types: InputTypes) -> None:
        super().__init__(files, types)
        is_single = len(self.labels) == 1
        self.name = "reranking" if is_single else "classification"
        problem = self._config.values.get("problem_type")
        self.function = (
            "sigmoid" if is_single or problem == "multi_label_classification" else "softmax"
        )
        if problem == "regression":
            self.function = "none"

        general = Settings(files, "", settings.GENERAL)
        general.refuse_all_but("default_prompt_name", None)
        older = self._config.get("sentence_transformers", _checks.mapping) or {}
        path = (
            general.values.get("activation_fn")
            or older.get("activation_fn")
            or self._config.values.get("sbert_ce_default_activation_function")
        )
        source = general if general.values.get("activation_fn") else self._config
        self._activation = (
            activation(source, "activation_fn", path) if path and is_single else sigmoid
        )

    def read(self, name: str, given: object, cutting: Cutting) -> Tokens:
        """A text, or a list of one or two."""
        if len(texts := _checks.several(given)) not in (1, 2):
            raise _checks.wrong(name, given, "a text or a pair of texts")
        return self.inputs.join(name, [self.inputs.piece(name, t, cutting) for t in texts], cutting)

    def read_pair(
        self, query: Piece, name: str, text: object, cutting: Cutting, most: int | None = None
    ) -> Tokens:
        """`most` limits the tokens of `text`."""
        ids = self.inputs.piece(name, text, cutting).ids
        tokens = self.inputs.join(f"the query with {name}", [query, Piece(ids[:most])], cutting)
        return replace(tokens, truncated=True) if most and len(ids) > most else tokens

    def scores(self, output: Any, tokens: Tokens, function: str | None = None) -> list[Json]:
        """Of all labels, the highest first."""
        scores = FUNCTIONS[function or self.function](self.logits(output)).tolist()
        found = [{"label": name, "score": x} for name, x in zip(self.labels, scores, strict=True)]
        return marked(sorted(found, key=lambda each: -each["score"]), tokens)

    def relevance(self, output: Any, function: str | None = None) -> tuple[float, float]:
        """The logit, and the score: by default, through the model's own activation.

        Sort by the logit, since a sigmoid makes high scores equal.
        """
        logits = self.logits(output)
        scores = (FUNCTIONS[function] if function else self._activation)(logits)
        return float(logits[0]), float(scores[0])
