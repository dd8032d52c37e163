"""What `cmake --install` makes of the build, once it has been moved. check.py has the packages."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.packages import users


@pytest.fixture(scope="module")
def installed(plait, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", plait.parents[1], "--prefix", folder / "a"], check=True)
    yield (folder / "a").rename(folder / "moved here")
    shutil.rmtree(folder)


def binaries(prefix):
    return [prefix / "bin/plait", *prefix.glob("lib/**/*.so*")]


def exports(library):
    nm = shutil.which("nm") or "x86_64-conda-linux-gnu-nm"
    lines = subprocess.check_output([nm, "-DC", "--defined-only", library], text=True).splitlines()
    return [line.split(" ", 2)[2] for line in lines]


def test_it_loads_only_its_own_libraries_and_the_systems_c_and_cxx(installed):
    own = [file for file in binaries(installed) if file.parent.name != "private"]
    report = users.run("ldd", "-r", *own)
    assert not re.findall(".*(?:not found|undefined symbol).*", report)
    for name, path in set(re.findall(r"(\S+) => (.*) \(0x", report)):
        if re.match(r"lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s)\.so", name):
            assert re.match("(/usr)?/lib", path)
        else:
            assert "plait" in name
            assert Path(path).is_relative_to(installed)


def test_no_binary_names_the_build_or_its_environment(installed, plait):
    for place in map(os.fsencode, (os.environ["CONDA_PREFIX"], plait.parents[1])):
        for file in binaries(installed):
            # Boost's errors name their headers.
            content = file.read_bytes()
            assert content.count(place) == content.count(place + b"/include/"), file


def test_the_command_runs_minilm(installed, tmp_path):
    users.check_command(installed / "bin/plait", tmp_path)
    assert re.fullmatch(r"plait \d+\.\d+\.\d+\n", users.run(installed / "bin/plait", "--version"))


def test_a_project_finds_it_and_runs_minilm(installed, tmp_path):
    options = [f"-DCMAKE_PREFIX_PATH={installed}", "-GNinja"]
    options += [f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"]
    if not shutil.which("g++"):
        options += [f"-DCMAKE_CXX_COMPILER={shutil.which(os.environ['CXX'])}"]
        options += [f"-DCMAKE_EXE_LINKER_FLAGS={os.environ['LDFLAGS']}"]
    users.check_program(users.build_project(tmp_path, *options, cmake=shutil.which("cmake")))


def test_only_the_public_api_is_exported(installed):
    headers = "".join(file.read_text() for file in installed.glob("include/plait/*.h"))
    public = "|".join(re.findall(r"PLAIT_API (?:\S+ )??(\w+)(?:\(| [{:])", headers))
    names = exports(installed / "lib/libplait.so")
    assert "typeinfo for plait::Error" in names
    others = [name for name in names if not re.match(rf"([\w ]+ for )?plait::({public})\b", name)]
    in_c = set(re.findall(r"PLAIT_API [^(;]*\b(plait_\w+)\(", headers))
    assert "plait_compile" in in_c
    # No installed header has these, which are for the Python package.
    private = {
        "find_text_file",
        "generator_files",
        "hold_for_fork",
        "locate_model",
        "model_checksum",
        "model_files",
    }
    # And these, for it and the execution provider.
    private |= {"check_import", "pin_model", "set_option"}
    # And these, for the server.
    private |= {"default_memory_limit", "memory_use", "set_memory_limit"}
    assert {re.match(r"(?:plait::core::)?([\w: ]+)", name)[1] for name in others} == private | in_c
    plugins = list(installed.glob("lib/plait/*.so"))
    assert {name for plugin in plugins for name in exports(plugin)} == {"plait_plugin"}
    assert all(
        name.startswith("plait_server_") for name in exports(installed / "lib/libplait_server.so")
    )


def test_each_bundled_package_has_its_licence(installed):
    folder = installed / "share/doc/plait/licenses"
    lines = (folder / "packages.txt").read_text().splitlines()
    names = {line.split(": ")[0].rsplit("-", 2)[0] for line in lines}
    assert {"onednn", "openssl", "libgrpc", "libcurl", "cli11"} <= names
    assert names == {each.name for each in folder.iterdir() if any(each.glob("*"))}
