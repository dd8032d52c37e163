from pathlib import Path

import pytest

from tools.linting import hidden_state

KERNEL = """\
#include <vector>
namespace plait::cpu {{
namespace {{
{outside}
}}  // namespace

class MvnKernel final : public Base<MvnKernel> {{
 public:
  struct Params {{
    std::int64_t rows = 0;
  }};
  explicit MvnKernel(float epsilon) : epsilon_{{epsilon}}, other_{{1}} {{}}

  void run(const Params& params, Workspace& workspace) const {{
    float mean = 0;
    {body}
  }}

 private:
  {member}
  float epsilon_;
}};
}}  // namespace plait::cpu
"""
LINES = {"outside": 4, "body": 16, "member": 20}


def findings(place, code, file="kernels/cpu/mvn.cpp"):
    text = KERNEL.format(**{name: code if name == place else "" for name in LINES})
    return hidden_state.check(Path(file), text)


@pytest.mark.parametrize(
    ("place", "code", "name"),
    [
        ("member", "mutable std::int64_t rows_ = 0;", "mutable"),
        ("member", "static inline Params last;", "last"),
        ("member", "inline static int calls{0};", "calls"),
        ("body", "const_cast<MvnKernel*>(this)->epsilon_ = 0;", "const_cast"),
        ("body", "static Params shared;", "shared"),
        ("body", "static std::vector<float> scratch(params.rows);", "scratch"),
        ("body", "static std::vector<const float*> rows;", "rows"),
        ("body", "thread_local float buffer[64];", "buffer"),
        ("body", "static const float* last = nullptr;", "last"),
        ("body", "static float* const buffer = allocate();", "buffer"),
        ("body", "static auto& cache = make_cache();", "cache"),
        ("body", "static const std::unique_ptr<Params> shared = make();", "shared"),
        ("body", "each(rows, [&](int row) { static int calls = 0; });", "calls"),
        ("body", "switch (mode) { case 1: static int calls; }", "calls"),
        ("outside", "std::int64_t rows;", "rows"),
        ("outside", "std::atomic<int> calls{0};", "calls"),
        ("outside", "std::vector<float> scratch(1'024);", "scratch"),
        ("outside", "alignas(64) float tile[16][16];", "tile"),
        ("outside", "[[maybe_unused]] constinit int calls = 0;", "calls"),
        ("outside", "extern int calls;", "calls"),
        ("outside", "template <class T> T last = T();", "last"),
        ("outside", "struct { int rows; } shared;", "shared"),
        ("outside", "void f() {} int calls = 0;", "calls"),
        ("outside", 'extern "C" { int calls; }', "calls"),
        ("outside", "#define COUNT(name) static int name = 0;", "name"),
    ],
)
def test_rejects_a_kernel_with_hidden_state(place, code, name):
    [(line, message)] = findings(place, code)
    assert line == LINES[place]
    assert f"'{name}'" in message


@pytest.mark.parametrize(
    ("place", "code"),
    [
        ("member", "static constexpr int kBlock = 16;"),
        ("member", "static std::vector<float> pack(const float* weights);"),
        ("member", "// mutable static int calls;"),
        ("body", 'fail("static int calls; const_cast", R"(mutable " )");'),
        ("body", "static const std::vector<float> table = make_table();"),
        ("body", 'static const char* const kName = "mvn";'),
        ("body", "static_assert(sizeof(float) == 4); int rows = static_cast<int>(mean);"),
        ("outside", "constexpr std::array<int, (4 > 2)> kSizes = {1};"),
        ("outside", "const std::shared_ptr<const Table> kTable = make({1}, other);"),
        ("outside", "static float square(float x) { float y = x * x; return y; }"),
        ("outside", "void fill(Shape shape = {}, int value = 0);"),
        ("outside", "template <class T, int N = 4> struct Tile { T values[N]; };"),
        ("outside", "template <class T> auto twice(T x) -> T { return 2 * x; }"),
        ("outside", "bool operator<(const Tile& a, const Tile& b);"),
        ("outside", "enum class Mode : int { fast, exact }; class Later; using Row = float*;"),
        ("outside", "namespace hn = hwy::HWY_NAMESPACE; HWY_EXPORT(normalise);"),
    ],
)
def test_accepts_constants_functions_and_types(place, code):
    assert findings(place, code) == []


@pytest.mark.parametrize(
    ("file", "count"),
    [
        ("kernels/reference/mvn.h", 1),
        ("plugins/cpu/mvn.cpp", 1),
        ("plugins/sdk/executor/stream_executor.cpp", 0),
        ("runtime/core/queue.h", 0),
    ],
)
def test_covers_kernels_and_plugins_but_not_the_sdk(file, count):
    assert len(findings("member", "mutable int rows_;", file)) == count
