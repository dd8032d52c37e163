import pytest

from tests.runtime.server.serving import save_all
from tests.support.server_process import ServerProcess


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return save_all(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session", params=[0, 2], ids=["in-process", "workers"])
def server(request, plait, folder):
    with ServerProcess(folder, "--workers", request.param, "--max-request-size", 8) as process:
        yield process
