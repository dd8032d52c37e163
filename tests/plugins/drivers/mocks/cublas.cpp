// cuBLASLt. As in the real one, the best algorithm, and with it the order of a sum, depends on the
// sizes.
#include <bit>
#include <cstring>

#include "plugins/cuda/toolkit.h"
#include "tests/plugins/drivers/mocks/cuda.h"

using namespace plait::mock;
using plait::cuda::Handle;
using plait::cuda::kF32;
namespace blas = plait::cuda::blas;

std::vector<float> cuda::load(int type, const void* address, std::size_t count, bool as_tf32) {
  const auto* halves = real<_Float16>(number(address));
  const auto* singles = real<float>(number(address));
  auto values = type == kF32 ? std::vector<float>(singles, singles + count)
                             : std::vector<float>(halves, halves + count);
  if (!as_tf32) return values;
  for (float& value : values)
    value = std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000) & ~0x1fffU);
  return values;
}

void cuda::store(int type, const void* address, const std::vector<float>& values) {
  const float error = control().spoils_routines ? 1 : 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (type == kF32) {
      real<float>(number(address))[i] = values[i] + error;
    } else {
      real<_Float16>(number(address))[i] = static_cast<_Float16>(values[i] + error);
    }
  }
}

namespace {

constexpr std::size_t kWorkspaceBytes = 1 << 10;

struct Library : Object {
  Library() : Object("a cuBLASLt handle") {}
  int device = cuda::require_context();
};

struct Settings : Object {
  Settings() : Object("a cuBLASLt descriptor") {}
  std::uint64_t get(int key, std::uint64_t otherwise) const {
    return values.contains(key) ? values.at(key) : otherwise;
  }
  int compute = 0;
  std::map<int, std::uint64_t> values;
};

struct Matrix {
  std::size_t count() const { return rows * columns; }
  std::size_t element_bytes() const { return type == kF32 ? 4 : 2; }
  int type;
  std::size_t rows, columns;
};

struct Layout : Object {
  explicit Layout(Matrix given) : Object("a cuBLASLt layout"), matrix(given) {}
  Matrix matrix;
};

template <class Body>
int call(const char* name, const Body& body, bool always = false) {
  return cuda::guard(std::array{0, blas::kAllocFailed, 7, blas::kExecutionFailed}, name, always,
                     body);
}

int set(const char* name, Handle settings, int key, const void* value, std::size_t bytes,
        std::size_t due) {
  require(bytes == due, "an attribute must have its own size");
  return call(name, [&] { std::memcpy(&(as<Settings>(settings).values[key] = 0), value, bytes); });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int cublasLtCreate(Handle* handle) {
  return call(__func__, [&] { create<Library>(handle); });
}
int cublasLtDestroy(Handle handle) {
  return call(__func__, [&] { destroy<Library>(handle); }, true);
}
int cublasLtMatmulPreferenceCreate(Handle* wishes) {
  return call(__func__, [&] { create<Settings>(wishes); });
}
int cublasLtMatmulPreferenceDestroy(Handle wishes) {
  return call(__func__, [&] { destroy<Settings>(wishes); }, true);
}
int cublasLtMatmulDescDestroy(Handle operation) {
  return call(__func__, [&] { destroy<Settings>(operation); }, true);
}
int cublasLtMatrixLayoutDestroy(Handle layout) {
  return call(__func__, [&] { destroy<Layout>(layout); }, true);
}

int cublasLtMatmulDescCreate(Handle* operation, int compute, int scale) {
  require(scale == kF32, "sums in f32 need factors in f32");
  return call(__func__, [&] { create<Settings>(operation).compute = compute; });
}

int cublasLtMatmulDescSetAttribute(Handle operation, int key, const void* value,
                                   std::size_t bytes) {
  return set(__func__, operation, key, value, bytes, key == blas::kBiasPointer ? 8 : 4);
}

int cublasLtMatmulPreferenceSetAttribute(Handle wishes, int key, const void* value,
                                         std::size_t bytes) {
  return set(__func__, wishes, key, value, bytes, key == blas::kMostWorkspace ? 8 : 4);
}

int cublasLtMatrixLayoutCreate(Handle* layout, int type, std::uint64_t rows, std::uint64_t columns,
                               std::int64_t stride) {
  require(rows > 0 && columns > 0 && std::cmp_equal(stride, rows),
          "the mock takes dense matrices that are not empty");
  return call(__func__, [&] { create<Layout>(layout, Matrix{type, rows, columns}); });
}

// An algorithm is the rows that it was chosen for, and the alignments that it counts on. As on
// Hopper, those for many rows want a workspace, if they may have one.
int cublasLtMatmulAlgoGetHeuristic(Handle handle, Handle /*operation*/, Handle /*a*/, Handle b,
                                   Handle /*c*/, Handle /*d*/, Handle wishes, int /*most*/,
                                   blas::Choice* choices, int* count) {
  return call(__func__, [&] {
    as<Library>(handle);
    const auto alignment = [&](int key) { return as<Settings>(wishes).get(key, 256); };
    const std::size_t rows = as<Layout>(b).matrix.columns;
    const std::size_t room =
        rows > 64 ? std::min(as<Settings>(wishes).get(blas::kMostWorkspace, 0), kWorkspaceBytes)
                  : 0;
    choices[0] = {{rows, alignment(blas::kAlignmentB), alignment(blas::kAlignmentC),
                   alignment(blas::kAlignmentD), room},
                  room};
    *count = 1;
  });
}

int cublasLtMatmul(Handle handle, Handle operation, const void* alpha, const void* a,
                   Handle a_layout, const void* b, Handle b_layout, const void* beta, const void* c,
                   Handle c_layout, void* d, Handle d_layout, const void* algorithm,
                   void* workspace, std::size_t bytes, CUstream stream) {
  return call(__func__, [&] {
    require(as<Library>(handle).device == cuda::require_context(),
            "a handle belongs to its device");
    const Matrix left = as<Layout>(a_layout).matrix;
    const Matrix right = as<Layout>(b_layout).matrix;
    const Matrix result = as<Layout>(d_layout).matrix;
    require(left.columns == right.rows && result.rows == left.rows &&
                result.columns == right.columns && c_layout == d_layout,
            "the sizes of a product must agree");
    const auto* chosen = static_cast<const std::uint64_t*>(algorithm);
    require(number(a) % 256 == 0 && number(b) % chosen[1] == 0 && number(c) % chosen[2] == 0 &&
                number(d) % chosen[3] == 0,
            "operands must be aligned as the heuristic was told");
    require(bytes >= chosen[4] && number(workspace) % 256 == 0,
            "an algorithm needs its workspace, aligned to 256 bytes");
    if (result.columns > control().most_rows) return blas::kNotSupported;
    control().algorithms.push_back(chosen[0]);
    // The term at which sums start.
    const std::size_t first = control().order == Control::Order::algorithm ? chosen[0] + 1
                              : control().order == Control::Order::rows && result.columns == 1
                                  ? right.rows / 2
                                  : 0;
    const auto& settings = as<Settings>(operation);
    const bool tf32 = settings.compute == blas::kComputeTf32;
    require(!tf32 || left.type == kF32, "TF32 is for operands in f32");
    const std::uint64_t epilogue = settings.get(blas::kEpilogue, blas::kPlain);
    const auto* bias = std::bit_cast<const void*>(
        (epilogue & blas::kBias) != 0 ? settings.get(blas::kBiasPointer, 1) : 0);
    const auto run = [=, scale = *static_cast<const float*>(alpha),
                      keep = *static_cast<const float*>(beta)] {
      const std::vector<float> w = cuda::load(left.type, a, left.count(), tf32);
      const std::vector<float> x = cuda::load(left.type, b, right.count(), tf32);
      const std::vector<float> before = cuda::load(left.type, c, keep != 0 ? result.count() : 0);
      const std::vector<float> shifts =
          cuda::load(left.type, bias, bias != nullptr ? result.rows : 0);
      std::vector<float> y(result.count());
      for (std::size_t column = 0; column < result.columns; ++column) {
        float* __restrict sums = &y[column * result.rows];
        for (std::size_t term = 0; term < right.rows; ++term) {
          const std::size_t k = (term + first) % right.rows;
          const float factor = x[column * right.rows + k];
          for (std::size_t row = 0; row < result.rows; ++row)
            sums[row] += factor * w[k * result.rows + row];
        }
        for (std::size_t row = 0; row < result.rows; ++row) {
          sums[row] = scale * sums[row] +
                      (keep != 0 ? keep * before[column * result.rows + row] : 0) +
                      (bias != nullptr ? shifts[row] : 0);
          // NVIDIA does not say what becomes of NaN, so here it depends on the type.
          if ((epilogue & blas::kRelu) != 0)
            sums[row] = left.type == kF32 ? std::max(sums[row], 0.0F) : std::max(0.0F, sums[row]);
        }
      }
      cuda::store(left.type, d, y);
    };
    const std::size_t element = left.element_bytes();
    cuda::Command command{run,
                          {{number(a), left.count() * element},
                           {number(b), right.count() * element},
                           {number(c), result.count() * element},
                           {number(d), result.count() * element}}};
    if (bias != nullptr) command.touches.emplace_back(number(bias), result.rows * element);
    if (bytes > 0) command.touches.emplace_back(number(workspace), bytes);
    cuda::enqueue(stream, std::move(command));
    return 0;
  });
}
}
#pragma GCC visibility pop
