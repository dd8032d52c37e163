"""./plait check-packages: MiniLM from each way of installing Plait, with nothing of its build left.

It works on copies of the files here, with the system's python3, CMake and C++ compiler.
"""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.packages import users
from tests.packages.users import run
from tests.runtime.python.text import tiny
from tests.runtime.server.serving import infer, tensor
from tests.support import models
from tests.support.server_process import ServerProcess

INFER = """
import numpy as np, plait
inputs = {name: np.array(values) for name, values in %r.items()}
print(*plait.Core().compile(%r).infer(inputs)["last_hidden_state"].ravel())
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def folder(work, request):
    (work / request.node.name).mkdir()
    return work / request.node.name


@pytest.fixture(scope="module")
def origin(work):
    """The URL of a repository with the files as they are now."""
    copy = work / "origin"
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in run(*listing, cwd=models.ROOT).split("\0"):
        if (models.ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(models.ROOT / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=check", "-c", "user.email=check@example.com"]
    for command in (["init", "-b", "main"], ["add", "-Af"], ["commit", "--no-gpg-sign", "-m."]):
        run(*git, *command)
    return copy.as_uri()


@pytest.fixture(scope="module")
def packages(work, origin):
    """What ./plait package made in a checkout that is gone, and its environments with it."""
    run("git", "clone", origin, work / "checkout")
    run(work / "checkout/plait", "package")
    dist = (work / "checkout/build/dist").rename(work / "dist")
    shutil.rmtree(work / "checkout")
    return dist


@pytest.fixture(scope="module")
def archive(work, packages):
    [file] = packages.glob("plait-*.tar.gz")
    run("tar", "xf", file, cwd=work)
    return work / file.name.removesuffix(".tar.gz")


@pytest.fixture(scope="module")
def wheel(work, packages):
    [file] = packages.glob("plait-*-manylinux_2_35_x86_64.whl")
    return pip_install(work / "wheel", f"{file}[text]")


def pip_install(venv, requirement):
    run("python3", "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-compile", requirement)
    return venv


def check_python(venv, first=""):
    inputs = {name: array.tolist() for name, array in users.INPUTS.items()}
    printed = run(venv / "bin/python", "-I", "-c", first + INFER % (inputs, users.MINILM))
    users.check(np.array(printed.split(), float))


def check_server(plait):
    launcher = ["env", "-i", *map("=".join, users.settings().items()), plait, "serve"]
    inputs = [
        tensor(name, array.shape, array.ravel().tolist(), "INT64")
        for name, array in users.INPUTS.items()
    ]
    with ServerProcess(f"minilm={users.MINILM}", "--workers", 2, launcher=launcher) as server:
        users.check(infer(server, "minilm", {"inputs": inputs}).data())


def test_the_archive_downloads_and_runs_minilm(archive, folder):
    """With no word of where the certificates are."""
    unset = dict.fromkeys(
        ["SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"], ""
    )
    users.check_command(archive / "bin/plait", folder, HF_HUB_CACHE=str(folder / "hub"), **unset)


def test_the_archive_serves(archive):
    check_server(archive / "bin/plait")


def test_the_archive_uses_the_systems_opencl(archive):
    if "libOpenCL.so.1" not in run("/sbin/ldconfig", "-p"):
        pytest.skip("the system has no OpenCL loader")
    command, settings = [archive / "bin/plait", "devices"], users.settings() | {"LD_DEBUG": "libs"}
    log = subprocess.run(command, env=settings, capture_output=True, text=True, check=True).stderr
    [line] = [each for each in log.splitlines() if "calling init" in each and "libOpenCL" in each]
    assert not Path(line.split()[-1]).is_relative_to(archive)


def test_find_package(archive, folder):
    users.check_program(users.build_project(folder, f"-DCMAKE_PREFIX_PATH={archive}"))


def test_the_template_builds_against_the_archive_and_runs_in_both(archive, wheel, folder):
    run("cmake", archive / "share/plait/template", f"-DCMAKE_PREFIX_PATH={archive}", cwd=folder)
    run("cmake", "--build", folder, "--target", "plait_example")
    for prefix in (archive, wheel):
        users.check_command(prefix / "bin/plait", folder, "example", PLAIT_PLUGIN_PATH=str(folder))


def test_the_wheel_runs_minilm(wheel, folder):
    check_python(wheel)
    users.check_command(wheel / "bin/plait", folder)


def test_the_wheel_serves(wheel):
    check_server(wheel / "bin/plait")


def test_the_wheel_generates(wheel, folder):
    options = ["--chat", "--prompt", "a", "--max-tokens", 12]
    text = run(wheel / "bin/plait", "generate", tiny.save(folder / "tiny"), *options)
    assert (
        text == tiny.TOKENIZER.decode(tiny.greedy("<start>user:a<end><start>assistant:", 12)) + "\n"
    )


def test_pip_from_git(origin, folder):
    # pip deletes its clone, and the environments in it.
    venv = pip_install(folder / "venv", f"git+{origin}")
    check_python(venv)
    users.check_command(venv / "bin/plait", folder)


def test_fetch_content(origin, folder):
    program = users.build_project(folder, f"-DSOURCE={origin}")
    shutil.rmtree(folder / "build/_deps/plait-src")
    users.check_program(program)


def test_the_wheel_runs_after_torch(wheel):
    run(wheel / "bin/pip", "install", "--no-compile", "torch")
    check_python(wheel, "import torch; torch.conv2d(*torch.ones(2, 8, 8, 32, 32))")
