"""The generated kernels: on PoCL, under Oclgrind, and through vendors' compilers."""

import ctypes
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

ANY_WORK = 1 << 60

# Cases for each family, and the most work that Oclgrind needs to simulate to reach all its parts.
SAMPLE = {
    "(matmul/weights_33x97|attention/wide_heads)/f32": 250_000,
    "packed_matmul/4_bits_64x70/f16|quantized_matmul/weights_7x15/f32": 80_000,
    "conv/(variable_weights|depthwise)/f32": 25_000,
    "(chain/shared_operands|transpose/matrix|pad/reflect|uniform/lengths|top_k/best)/f32": 5_000,
    "(dims/expressions|iota/lengths|gather/out_of_range)/i64|scatter/add/f32": 1_000,
    "(softmax/last_axis|layer_norm/mvn|rms_norm/rows|cumsum/each_axis)/f16": 500,
    "reduce_(mean/other_axes|sum/last_axis|prod/last_axis|m../extremes)/f32": 500,
    "(max|avg)_pool/ceil_mode_uneven/f32": 1_000,
}
# The cases with the kernels that models spend their time in.
HOT = (
    "(matmul/weights_33x97|packed_matmul/4_bits_64x70|conv/wide_groups"
    "|attention/(projected|paged))/f.."
)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def in_parallel(function, items):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, items))


def tool(name, package):
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not installed: it is in Debian's {package}")
    return name


class Sources(NamedTuple):
    opencl_prelude: str
    cuda_prelude: str
    cuda_frame: str
    bodies: list


class Checker:
    def __init__(self, program):
        self.program = program

    def __call__(self, *arguments, under=()):
        command = [*under, self.program, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    def run(self, patterns, under=(), most_work=None):
        """The entry points that ran. Wrong results and Oclgrind's findings go to stderr."""

        def run_one(pattern):
            work = most_work[pattern] if most_work else ANY_WORK
            return self("run", work, pattern, under=under)

        results = in_parallel(run_one, patterns)
        for result in results:
            # Oclgrind's compiler counts its warnings in spite of -w.
            findings = re.sub(r"\d+ warnings? generated.\n", "", result.stderr)
            assert (result.returncode, findings[:4000]) == (0, "")
            assert result.stdout
        return {entry for result in results for entry in result.stdout.split()}

    def sources(self, pattern, api="opencl"):
        opencl, cuda, frame, *bodies, _ = self("print", api, pattern).stdout.split("\0")
        assert bodies
        return Sources(opencl, cuda, frame, bodies)

    def families(self):
        """All but the one that follows a vendor's routine, which runs on CUDA's mock."""
        return {entry_of(body) for body in self.sources(".*").bodies} - {"plait_finish"}


@pytest.fixture(scope="module")
def checker(plait):
    return Checker(plait.with_name("check_kernels"))


@pytest.fixture
def oclgrind():
    return [tool("oclgrind", "oclgrind"), "--data-races", "--uniform-writes", "--check-api"]


def entry_of(body):
    return re.search(r"^KERNEL\(\d+\) (\w+)", body, re.MULTILINE)[1]


def in_batches(prelude, bodies):
    """Programs of many kernels each, since starting a compiler takes longer than most kernels."""

    def kept_apart(number, body):
        own = [
            entry_of(body),
            *re.findall(r"^(?:FUNCTION \w+|typedef .*}) (\w+)", body, re.MULTILINE),
        ]
        macros = re.findall(r"^#define (\w+)", body, re.MULTILINE)
        renamed = re.sub(rf"\b({'|'.join(own)})\b", rf"\1_{number}", body)
        return renamed + "".join(f"#undef {name}\n" for name in macros)

    parts = [kept_apart(*each) for each in enumerate(bodies)]
    count = max(2, len(parts) // 40)
    return [prelude + "".join(parts[first::count]) for first in range(count)]


def test_a_sample_runs_every_family_of_kernels(checker):
    assert checker.run(SAMPLE) == checker.families()


def test_oclgrind_finds_a_race_and_a_read_past_the_end(checker, oclgrind):
    findings = checker("misbehave", under=oclgrind).stderr
    assert "data race" in findings
    assert "Invalid read" in findings


def test_oclgrind_finds_nothing_in_any_family(checker, oclgrind):
    assert checker.run(SAMPLE, oclgrind, SAMPLE) == checker.families()


@pytest.mark.slow
def test_oclgrind_finds_nothing_in_the_small_runs_of_any_case(checker, oclgrind):
    others = "(a[dv]|ata|[bd-ln-qs-z]|c[^o]|conc|m[^a]|max|r[^e]|re[^d]|reduce_[^s]).*"
    work = {"(attention|conv|matmul).*": 6_000, f"{others}|reduce_sum/.*/[^i/][^/]*": 300}
    checker.run(work, oclgrind, work)
    # Oclgrind cannot run the instruction that the optimiser makes of an integer's magnitude, nor
    # the one that inlining leaves without it.
    work = {"abs/.*": ANY_WORK, "reduce_sum/.*/i[^/]*": 300}
    checker.run(
        work, [*oclgrind, "--build-options", "-cl-opt-disable -Dalways_inline=noinline"], work
    )


@pytest.mark.slow
def test_oclgrind_finds_nothing_in_the_largest_tiles(checker, oclgrind):
    work = {"matmul/weights_33x97/f32": 1_000_000, "conv/wide_groups/f32": 1_000_000}
    checker.run(work, oclgrind, work)


def nvrtc_output(text, architecture, part, *more):
    """The status, and the `ProgramLog` or the `PTX`."""
    own = Path(sys.prefix, "lib/libnvrtc.so.13")
    nvrtc, program = ctypes.CDLL(str(own) if own.exists() else own.name), ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), None, 0, None, None) == 0
    words = [f"-arch={architecture}", "--fmad=false", "-w", *more]
    options = (ctypes.c_char_p * len(words))(*map(str.encode, words))
    status, size = nvrtc.nvrtcCompileProgram(program, len(options), options), ctypes.c_size_t()
    nvrtc[f"nvrtcGet{part}Size"](program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{part}"](program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status, log.value.decode()


def nvrtc_errors(text, architecture):
    status, log = nvrtc_output(text, architecture, "ProgramLog")
    return f"status {status}: {log}" if status != 0 else ""


@pytest.mark.parametrize(
    ("architecture", "pattern"),
    [("sm_90", "|".join(SAMPLE)), slow("sm_80", ".*"), slow("sm_90", ".*")],
    ids=["sample", "sm_80", "sm_90"],
)
def test_nvrtc_compiles_the_kernels(checker, architecture, pattern):
    sources = checker.sources(pattern, "cuda")
    texts = in_batches(sources.cuda_prelude, sources.bodies)
    assert "".join(in_parallel(lambda text: nvrtc_errors(text, architecture), texts)) == ""


@pytest.mark.slow
def test_nvrtc_compiles_each_family_behind_the_drivers_entries(checker):
    sources = checker.sources(".*", "cuda")
    families = {entry_of(body): body for body in sources.bodies}
    frame = sources.cuda_frame
    texts = [frame.replace("ENTRY", name).replace("BODY", body) for name, body in families.items()]
    assert "".join(in_parallel(lambda text: nvrtc_errors(text, "sm_90"), texts)) == ""


@pytest.mark.slow
def test_intels_compiler_compiles_the_kernels(checker, tmp_path):
    """For Ponte Vecchio, which has f64."""
    ocloc = tool("ocloc", "intel-opencl-icd")

    def errors_in(numbered):
        source = tmp_path / f"{numbered[0]}.cl"
        source.write_text(numbered[1])
        command = [ocloc, "compile", "-file", source, "-device", "pvc", "-options", "-cl-std=CL1.2"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return f"{result.returncode}: {result.stdout}{result.stderr}" if result.returncode else ""

    sources = checker.sources(".*")
    texts = in_batches(sources.opencl_prelude, sources.bodies)
    assert "".join(in_parallel(errors_in, enumerate(texts))) == ""


def hot_kernels(sources):
    return [body for body in sources.bodies if re.search("matmul|conv|attention", entry_of(body))]


@pytest.mark.slow
def test_nvrtc_keeps_wide_loads_shuffles_and_tensor_cores(checker):
    sources = checker.sources(f"{HOT}|(layer_norm/mvn|erf/lengths)/f..", "cuda")

    def instructions(body):
        text = sources.cuda_frame.replace("ENTRY", entry_of(body)).replace("BODY", body)
        return entry_of(body).removeprefix("plait_"), nvrtc_output(text, "compute_90", "PTX")[1]

    bodies = {entry_of(body): body for body in sources.bodies}
    found = dict(in_parallel(instructions, bodies.values()))
    wide = "matmul packed_matmul conv chain layer_norm attention_spans attention_tensor_cores"
    for name in wide.split():
        assert re.search(r"ld\.global(\.nc)?\.(v4\..32|v2\..64)", found[name]), name
    assert "shfl.sync" in found["layer_norm"]
    assert "mma.sync" in found["attention_tensor_cores"]


@pytest.mark.slow
def test_ptxas_spills_no_register_in_the_hot_kernels(checker):
    sources = checker.sources(HOT, "cuda")

    def spills(body):
        text = sources.cuda_frame.replace("ENTRY", entry_of(body)).replace("BODY", body)
        _, log = nvrtc_output(text, "sm_90", "ProgramLog", "--ptxas-options=-v")
        return entry_of(body), re.findall(r"(\d+) bytes spill stores", log)

    # Each has an entry for one launch, and one for several.
    assert [
        each for each in in_parallel(spills, hot_kernels(sources)) if each[1] != ["0", "0"]
    ] == []


@pytest.mark.slow
def test_intels_compiler_keeps_the_hot_kernels_in_registers(checker, tmp_path):
    """For an Arc A770."""
    ocloc = tool("ocloc", "intel-opencl-icd")
    sources = checker.sources(HOT)

    def memory_in(numbered):
        number, body = numbered
        source = tmp_path / f"{number}.cl"
        source.write_text(sources.opencl_prelude + body)
        command = [
            ocloc,
            "compile",
            "-q",
            "-file",
            source,
            "-device",
            "dg2-g10",
            "--format",
            "zebin",
        ]
        options = ["-options", "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt"]
        subprocess.run([*command, *options], cwd=tmp_path, check=True)
        (binary,) = (file.read_bytes() for file in tmp_path.glob(f"{number}_*.bin"))
        assert b"simd_size" in binary
        return entry_of(body), re.findall(
            rb"usage: +(private_space|spill_fill_space|single_space)", binary
        )

    # Intel's GPUs do not get the largest tile.
    bodies = [body for body in hot_kernels(sources) if "#define ROWS 128" not in body]
    assert [each for each in in_parallel(memory_in, enumerate(bodies)) if each[1]] == []
