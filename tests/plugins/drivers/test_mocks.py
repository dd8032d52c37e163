"""The conformance cases on the mocks, and the bundle for a machine with a real GPU."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.lists import assert_current

ROOT = Path(__file__).resolve().parents[3]
DECLINED = Path(__file__).with_name("declined.txt")
# A case for each family of kernels, and for cuBLASLt and cuDNN.
SAMPLE = [
    "erf/lengths/f16",
    "attention/key_bias/f32",
    "conv/residual_block/f32",
    "conv/variable_weights/f32",
    "cumsum/each_axis/f32",
    "gather/out_of_range/i64",
    "layer_norm/mvn/f16",
    "matmul/variable_operands/f32",
    "matmul/weights_7x15/f16",
    "max_pool/ceil_mode_uneven/f32",
    "reduce_sum/last_axis/f32",
    "scatter/add/f32",
    "softmax/last_axis/f32",
    "transpose/matrix/f32",
]


def mock(plait, plugin):
    if not (plait.parents[1] / f"lib/plait/libplait_{plugin}.so").exists():
        pytest.skip(f"the plugin {plugin} was left out of the build, for want of its header")
    return [plait.parents[1] / "mocks/with", plugin]


def conform(plait, plugin, cases, folder):
    """How many passed, and the names of those that were declined, from two processes."""
    under = [] if plugin == "opencl" else mock(plait, plugin)
    command = [*under, plait, "conform", "-d", plugin, "--filter", cases]
    parts = {"1/2": folder / "1.xml", "2/2": folder / "2.xml"}
    runs = [
        subprocess.Popen(
            [*command, "--part", part, "--junit", file], stdout=subprocess.PIPE, text=True
        )
        for part, file in parts.items()
    ]
    report = "".join(run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], report
    declined = [
        case.get("name")
        for file in parts.values()
        for case in ElementTree.parse(file).findall(".//testcase[skipped]")
    ]
    return sum(map(int, re.findall(r"(\d+) passed", report))), sorted(declined)


@pytest.mark.parametrize("plugin", ["cuda", "level_zero"])
def test_a_case_of_each_family_conforms(plait, plugin, tmp_path):
    cases = ",".join([*SAMPLE, "det/sizes/f32"])
    assert conform(plait, plugin, cases, tmp_path) == (len(SAMPLE), ["det/sizes/f32"])


@pytest.mark.slow
@pytest.mark.parametrize("plugin", ["opencl", "cuda", "level_zero"])
def test_all_cases_conform_and_only_those_listed_are_declined(plait, plugin, tmp_path):
    _, declined = conform(plait, plugin, "", tmp_path)
    assert_current(DECLINED, "".join(f"{name}\n" for name in declined))


def test_the_real_nvrtc_makes_machine_code_for_the_driver(plait, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(mock(plait, "cuda")[0].with_name("libcuda.so.1"))
    settings = {"LD_LIBRARY_PATH": str(tmp_path), "PLAIT_KERNEL_CACHE_DIR": ""}
    command = [plait, "conform", "-d", "cuda", "--filter", "layer_norm/mvn/f32"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    # The mock has no GPU to load it on, and says CUDA_ERROR_NO_BINARY_FOR_GPU.
    assert "cuModuleLoadData gave error 209" in result.stdout, result.stdout + result.stderr


def test_the_real_ocloc_makes_spirv_for_the_driver(plait):
    under = [*mock(plait, "level_zero"), "env", "LD_LIBRARY_PATH=", "PLAIT_KERNEL_CACHE_DIR="]
    command = [*under, plait, "conform", "-d", "level_zero", "--filter", "layer_norm/mvn/f32"]
    result = subprocess.run(command, capture_output=True, text=True)
    if "cannot load libocloc.so" in result.stderr:
        pytest.skip("libocloc.so is not installed: it is in Debian's intel-opencl-icd")
    assert "cannot run real SPIR-V" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("part", ["0/2", "3/2", "1", "a/b"])
def test_a_wrong_part_is_wrong_usage(plait, part):
    command = [plait, "conform", "-d", "cpu", "--part", part]
    assert subprocess.run(command, capture_output=True).returncode == 2


@pytest.mark.slow
def test_the_bundle_checks_a_machine_with_its_own_libraries(plait, tmp_path):
    under = mock(plait, "cuda")
    file = tmp_path / "bundle.tar.gz"
    subprocess.run([sys.executable, "-m", "bench.cuda.bundle", file], cwd=ROOT, check=True)
    with tarfile.open(file) as archive:
        assert not [name for name in archive.getnames() if re.search("dnnl|plait_cpu", name)]
        archive.extractall(tmp_path, filter="tar")
    bundle = tmp_path / "plait-cuda"
    settings = {"LD_LIBRARY_PATH": str(bundle / "lib")}
    found = subprocess.check_output(["ldd", bundle / "bin/plait"], env=os.environ | settings)
    assert os.environ["CONDA_PREFIX"].encode() not in found
    command = [*under, bundle / "check", "conform", "--filter", "softmax/last_axis/f32,det/"]
    report = subprocess.check_output(command, text=True)
    assert re.search(r"^1 passed, [1-9]\d* declined, 0 wrong", report, re.MULTILINE)
