import json
import re
import shutil
from pathlib import Path

import pytest

from tools.linting import clang_tidy, hidden_state

ROOT = Path(__file__).parents[2]

STATICS = """\
#include <atomic>
#include <memory>
#include <vector>
struct Params { int rows = 0; };
Params& cache();
float* allocate();
#define COUNT(name) static int name = 0;
int rows;  // rejected
std::atomic<int> calls{0};  // rejected
alignas(64) float tile[16][16];  // rejected
constinit int early = 0;  // rejected
extern int elsewhere;  // rejected
template <class T> T last = T();  // rejected
constexpr int kSizes[] = {1, 2};
const int kTable[] = {1, 2};
const std::shared_ptr<const Params> kShared;
struct Kernel {
  static inline Params latest;  // rejected
  static constexpr int kBlock = 16;
  static std::vector<float> pack(const float* weights);
  void run(const Params& params) const {
    float mean = 0;
    static std::vector<float> scratch(params.rows);  // rejected
    static std::vector<const float*> starts;  // rejected
    thread_local float buffer[64];  // rejected
    static const float* previous = nullptr;  // rejected
    static float* const block = allocate();  // rejected
    static auto& shared = cache();  // rejected
    static const std::unique_ptr<Params> owned;  // rejected
    [] { static int count = 0; }();  // rejected
    COUNT(runs)  // rejected
    static const std::vector<float> table(4);
    static const char* const kName = "mvn";
    static const Params& seen = cache();
  }
};
"""
PLACES = [
    ("kernels/reference/mvn.cpp", True),
    ("plugins/cpu/mvn.cpp", True),
    ("plugins/sdk/executor/plan.cpp", False),
    ("runtime/schedule/job.cpp", False),
]


@pytest.mark.parametrize(("file", "is_kernel_code"), PLACES)
def test_kernel_code_has_no_static_that_can_change(file, is_kernel_code, tmp_path, capsys):
    for folder in (".", "kernels", "plugins", "plugins/sdk"):
        (tmp_path / folder).mkdir(exist_ok=True)
        shutil.copy(ROOT / folder / ".clang-tidy", tmp_path / folder)
    source = tmp_path / file
    source.parent.mkdir(parents=True)
    source.write_text(STATICS)
    command = f'c++ -std=c++20 -c "{source}"'
    entry = {"directory": str(tmp_path), "file": str(source), "command": command}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    clang_tidy.check(tmp_path, tmp_path, [Path(file)])
    found = re.findall(r"\.cpp:(\d+):.*custom-hidden-state", capsys.readouterr().out)
    marked = {str(at) for at, line in enumerate(STATICS.split("\n"), 1) if "rejected" in line}
    assert set(found) == (marked if is_kernel_code else set())


@pytest.mark.parametrize(("file", "is_kernel_code"), PLACES)
def test_kernel_code_has_no_way_around_const(file, is_kernel_code):
    text = """\
mutable int rows_;
const_cast<Kernel*>(this)->epsilon_ = 0;
fail("const_cast"); int immutable;  // mutable
auto table = std::const_pointer_cast<Table>(table_);
"""
    lines = [line for line, _ in hidden_state.check(Path(file), text)]
    assert lines == ([1, 2, 4] if is_kernel_code else [])
