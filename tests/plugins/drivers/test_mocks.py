"""The conformance cases on the mocks, and the bundle for a machine with a real GPU."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support import models
from tests.support.lists import assert_current

ROOT = Path(__file__).resolve().parents[3]
DECLINED = Path(__file__).with_name("declined.txt")
# A case for each family of kernels, and for cuBLASLt and cuDNN.
SAMPLE = [
    "erf/lengths/f16",
    "attention/key_bias/f32",
    "attention/projected/f16",
    "conv/residual_block/f32",
    "conv/variable_weights/f32",
    "cumsum/each_axis/f32",
    "gather/out_of_range/i64",
    "layer_norm/mvn/f16",
    "matmul/variable_operands/f32",
    "matmul/weights_7x15/f16",
    "max_pool/ceil_mode_uneven/f32",
    "packed_matmul/4_bits_64x70/f16",
    "quantized_matmul/weights_7x15/f32",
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


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 4e-3)])
@pytest.mark.parametrize("plugin", ["opencl", "cuda", "level_zero"])
def test_a_4_bit_decoder_matches_reference_and_stays_packed(
    plait, plugin, dtype, tolerance, tmp_path
):
    under = mock(plait, plugin)
    file = tmp_path / "decoder.onnx"
    command = [*under, sys.executable, "-m", "tests.plugins.drivers.decode", plugin, dtype, file]
    # As by default, which the mock changes.
    settings = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PLAIT_CUDA_WITHOUT": "graphs",
    }
    library = under[0].with_name("lib") / "libmocks.so"
    error, held = subprocess.check_output([*command, library], cwd=ROOT, env=settings).split()
    assert float(error) < tolerance
    # Besides the weights, there are the activations, which are mostly nine rows of logits.
    activations = 2 * 9 * 4000 * np.dtype(dtype).itemsize
    assert 0.9 * file.stat().st_size < int(held) < 1.3 * file.stat().st_size + activations


def test_woven_minilm_takes_few_launches_whatever_the_group_and_replays_them(plait):
    under = mock(plait, "cuda")
    command = [*under, sys.executable, "-m", "tests.plugins.drivers.weave", models.minilm_fp16()]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "MOCK_IDLE": "1"}
    library = under[0].with_name("lib") / "libmocks.so"
    printed = subprocess.check_output([*command, library], cwd=ROOT, env=settings)
    for_2, for_256, replayed = map(float, printed.split())
    assert 6 * 7 < for_2 == for_256 <= 70
    assert 0.9 <= replayed <= 1


def test_the_real_nvrtc_makes_machine_code_for_the_driver(plait, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(mock(plait, "cuda")[0].with_name("libcuda.so.1"))
    settings = {"LD_LIBRARY_PATH": str(tmp_path), "PLAIT_KERNEL_CACHE_DIR": ""}
    command = [plait, "conform", "-d", "cuda", "--filter", "layer_norm/mvn/f32"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    # The mock has no GPU to load it on, and says CUDA_ERROR_NO_BINARY_FOR_GPU.
    assert "cuModuleLoadData gave error 209" in result.stdout, result.stdout + result.stderr


def only(plait, folder, *names):
    """Settings under which the loader's path has the mock under those names and no others."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).symlink_to(mock(plait, "cuda")[0].with_name("lib") / "libmocks.so")
    return os.environ | {"LD_LIBRARY_PATH": str(folder), "PLAIT_KERNEL_CACHE_DIR": ""}


def test_a_volta_gets_nvrtc_12_though_13_is_there(plait, tmp_path):
    def first_device(*names):
        settings = only(plait, tmp_path, *names) | {"MOCK_CAPABILITY": "70"}
        listed = subprocess.check_output([plait, "devices"], text=True, env=settings)
        return re.search("^cuda:0.*", listed, re.MULTILINE)[0]

    assert first_device("libcuda.so.1").endswith("install NVRTC 12")
    assert first_device("libnvrtc.so.12").endswith("sm_70")


def test_a_vendors_library_that_does_not_load_is_named_once(plait, tmp_path):
    settings = only(plait, tmp_path, "libcuda.so.1", "libnvrtc.so.13")
    # Any other library hides one that the machine may have.
    for name in ("libcublasLt.so.13", "libcudnn.so.9"):
        (tmp_path / name).symlink_to(Path(sys.prefix, "lib/libz.so.1"))
    cases = "matmul/weights_7x15/f32,conv/residual_block/f32"
    command = [plait, "conform", "-d", "cuda", "--filter", cases]
    result = subprocess.run(command, capture_output=True, text=True, env=settings)
    assert "2 passed" in result.stdout, result.stdout + result.stderr
    assert sorted(re.findall(r"(\w+) is not used, and slower", result.stderr)) == [
        "cuBLASLt",
        "cuDNN",
    ]


@pytest.mark.parametrize(("packages", "found"), [("site-packages", True), ("downloads", False)])
def test_nvidias_wheels_are_found_beside_plaits_own(plait, tmp_path, packages, found):
    settings = only(plait, tmp_path, "libcuda.so.1") | {"MOCK_CAPABILITY": "70"}
    only(plait, tmp_path / packages / "nvidia/cuda_nvrtc/lib", "libnvrtc.so.12")
    for name in ("bin/plait", "lib/plait/libplait_cuda.so"):
        copy = tmp_path / packages / "plait" / name
        copy.parent.mkdir(parents=True)
        shutil.copy(plait.parents[1] / name, copy)
    command = [tmp_path / packages / "plait/bin/plait", "devices"]
    listed = subprocess.check_output(command, text=True, env=settings)
    assert re.search("^cuda:0.*", listed, re.MULTILINE)[0].endswith("sm_70") == found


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
    for program in [*bundle.glob("bin/*"), *bundle.glob("lib/plait/*")]:
        assert os.environ["CONDA_PREFIX"].encode() not in subprocess.check_output(["ldd", program])
        # An empty entry would mean the current folder.
        dynamic = subprocess.check_output(["readelf", "-d", program], text=True)
        assert re.findall(r"R(?:UN)?PATH.*\[(.*)]", dynamic) in (["$ORIGIN/../lib"], ["$ORIGIN/.."])
    file = tmp_path / "report.txt"
    check = [bundle / "check", "--report", file]
    command = [
        *under,
        *check,
        "conform",
        "decoder",
        "--small",
        "--filter",
        "softmax/last_axis/f32,det/",
    ]
    report = subprocess.check_output(command, text=True)
    assert file.read_text() == report
    assert re.search(r"^decoder +passed", report, re.MULTILINE)
    assert re.search(r"^1 passed, [1-9]\d* declined, 0 wrong", report, re.MULTILINE)

    # The machine's own loader may be missing, or not know PoCL.
    (tmp_path / "libOpenCL.so.1").symlink_to(Path(sys.prefix, "lib/libOpenCL.so.1"))
    check = ["env", f"LD_LIBRARY_PATH={tmp_path}", *check]
    command = [*check, "-d", "opencl", "conform", "--filter", "softmax/last_axis/f32"]
    assert "\n1 passed, 0 declined, 0 wrong" in subprocess.check_output(command, text=True)

    # Neither stage can end in a second.
    command = [*check, "-d", "opencl", "--limit", "1", "decoder", "conform"]
    late = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert late.returncode == 1
    assert re.search(r"^decoder +FAILED at the limit.*\nconform +FAILED", late.stdout, re.MULTILINE)
