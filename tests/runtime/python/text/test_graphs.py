"""Which of an export's ONNX files a generator runs."""

from pathlib import Path

import pytest

import plait
from plait._text.files import TextFiles
from tests.runtime.python.text import tiny
from tests.runtime.python.text.hub import Hub
from tests.support.server_process import save_model

ENCODER, FIRST = "encoder_model.onnx", "decoder_model.onnx"
MERGED, LATER = "decoder_model_merged.onnx", "decoder_with_past_model.onnx"


def export(folder, names, given="encoder_hidden_states"):
    for name in names:
        save_model(folder / name, f"(float[1] {given}) => (float[1] y) {{ y = Neg({given}) }}")
    tiny.TOKENIZER.save(str(folder / "tokenizer.json"))


@pytest.fixture(params=["folder", "onnx", "hub", "hub's onnx"])
def graphs_of(request, tmp_path, monkeypatch):
    """Exports files of these names, and returns the names that are found from one, or from none."""
    folder, inner = tmp_path / "model", "onnx/" * request.param.endswith("onnx")
    with Hub(tmp_path / "cache", monkeypatch) as hub:

        def find(names, named="", **options):
            export(folder, [inner + name for name in names], **options)
            hub.push(folder)
            model = "hf:owner/repo" if request.param.startswith("hub") else str(folder)
            model += f"/{inner}{named}" if named else ""
            paths = TextFiles(model).graphs()
            assert all(Path(path).is_file() for path in paths)
            monkeypatch.setenv("HF_HUB_OFFLINE", "1")
            assert TextFiles(model).graphs() == paths
            return [Path(path).name for path in paths]

        yield find


@pytest.mark.parametrize("named", ["", ENCODER, FIRST, MERGED])
def test_the_merged_decoder_is_preferred(graphs_of, named):
    assert graphs_of([ENCODER, FIRST, LATER, MERGED], named) == [MERGED, ENCODER]


@pytest.mark.parametrize("named", ["", ENCODER, FIRST, LATER])
def test_an_export_that_is_not_merged(graphs_of, named):
    assert graphs_of([ENCODER, FIRST, LATER], named) == [LATER, ENCODER, FIRST]


def test_a_variant_keeps_to_its_suffix(graphs_of):
    variants = ["decoder_model_merged_int8.onnx", "encoder_model_int8.onnx"]
    assert graphs_of([ENCODER, MERGED, *variants], variants[1]) == variants


@pytest.mark.parametrize("named", [FIRST, MERGED, LATER])
def test_a_decoder_only_model_may_have_such_a_name(graphs_of, named):
    assert graphs_of([FIRST, MERGED, LATER], named, given="input_ids") == [named]


@pytest.mark.parametrize("named", ["", ENCODER, FIRST])
def test_an_export_without_a_cache_says_how_to_get_one(graphs_of, named):
    with pytest.raises(plait.Error, match=r"without a KV cache.*-with-past"):
        graphs_of([ENCODER, FIRST], named)


@pytest.mark.parametrize(("names", "missing"), [([MERGED], ENCODER), ([LATER, ENCODER], FIRST)])
def test_a_missing_graph_is_named(graphs_of, names, missing):
    with pytest.raises(plait.Error, match=f"has no {missing}, which {names[0]} needs"):
        graphs_of(names)


def test_all_graphs_come_from_one_commit(tmp_path, monkeypatch):
    export(tmp_path / "a", [ENCODER, MERGED])
    with Hub(tmp_path / "cache", monkeypatch) as hub:
        commit = hub.push(tmp_path / "a")
        files = TextFiles("hf:owner/repo")
        hub.push(tmp_path / "a")
        assert [Path(path).parent.name for path in files.graphs()] == [commit] * 2
        assert TextFiles(f"hf:owner/repo@{commit}").graphs() == files.graphs()
