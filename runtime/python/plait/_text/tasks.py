"""Which task an encoder has, by its outputs and its config.json."""

from plait._error import Error
from plait._text import embedding
from plait._text.classification import Classification
from plait._text.entities import TokenClassification
from plait._text.files import TextFiles
from plait._text.task import INPUTS, InputTypes, OutputRanks, Task


def task_of(files: TextFiles, types: InputTypes, outputs: OutputRanks) -> Task:
    for unknown in sorted(types.keys() - INPUTS):
        raise Error(f"the model is no text encoder: it takes '{unknown}'", "unsupported")
    if outputs.keys() & embedding.OUTPUTS:
        return embedding.Embedding(files, types, outputs)
    if "logits" not in outputs:
        known = ", ".join((*embedding.OUTPUTS, "logits"))
        raise Error(f"the model has none of the outputs {known}", "unsupported")
    architecture = files.architecture()
    if architecture.endswith("ForTokenClassification"):
        return TokenClassification(files, types)
    if architecture.endswith("ForSequenceClassification") or (
        not architecture and outputs["logits"] == 2
    ):
        return Classification(files, types)
    found = f"is a {architecture}" if architecture else "names no architecture in config.json"
    raise Error(f"the model {found}, so its logits are not known to be labels", "unsupported")
