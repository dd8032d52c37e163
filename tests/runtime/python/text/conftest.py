import pytest

from tests.runtime.python.text import tiny


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("text") / "tiny")
