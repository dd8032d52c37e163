// Matmuls through cuBLASLt, whose matrices are column-major: it computes y' = w' · x'.
#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "plugins/cuda/queue.h"
#include "plugins/cuda/toolkit.h"

namespace plait::cuda {
namespace {

// One algorithm is chosen for a woven group, and one for a step of decoding.
constexpr std::int64_t kTypicalRows = 1024;
constexpr std::int64_t kTypicalFewRows = 16;
constexpr std::int64_t kMostFewRows = 64;
// Within the grid of every algorithm.
constexpr std::int64_t kMostRows = 1 << 18;

const blas::Api& api() {
  static const blas::Api kApi;
  return kApi;
}

using Descriptor = std::unique_ptr<void, int (*)(Handle)>;

template <class Create, class Destroy, class... Args>
Descriptor make(const Create& create, const Destroy& destroy, Args... args) {
  Handle handle = nullptr;
  create(&handle, args...);
  return {handle, destroy.unchecked};
}

template <class Set, class Value>
void set(const Set& setter, const Descriptor& descriptor, int key, Value value) {
  setter(descriptor.get(), key, &value, sizeof(value));
}

gpu::Owned<Handle> create_handle(const Context& context) {
  Handle handle = nullptr;
  api().cublasLtCreate(&handle);
  return context.own(handle, api().cublasLtDestroy.unchecked);
}

/// The descriptors and the heuristics of one matmul.
class Problem {
 public:
  struct Call {
    Descriptor operation, w, x, y;
  };

  Problem(const gpu::VendorMatMul& matmul, bool tf32, int capability)
      : product_(matmul),
        compute_(tf32 && matmul.dtype == ir::DType::f32 ? blas::kComputeTf32 : blas::kCompute32),
        // What NVIDIA recommends from Hopper on, and before.
        workspace_bytes_((capability >= 90 ? 32 : 4) << 20) {}

  const gpu::VendorMatMul& product() const { return product_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }

  std::optional<blas::Choice> choose(Handle handle, std::int64_t rows) const {
    const Descriptor wishes =
        make(api().cublasLtMatmulPreferenceCreate, api().cublasLtMatmulPreferenceDestroy);
    const auto& wish = api().cublasLtMatmulPreferenceSetAttribute;
    set(wish, wishes, blas::kMostWorkspace, std::uint64_t{workspace_bytes_});
    // With no reduction, no sum is split over blocks.
    set(wish, wishes, blas::kReductionMask, std::uint32_t{0});
    for (const auto& [key, width] :
         {std::pair(blas::kAlignmentB, product_.k), std::pair(blas::kAlignmentC, product_.n),
          std::pair(blas::kAlignmentD, product_.n)}) {
      set(wish, wishes, key, static_cast<std::uint32_t>(std::gcd(16, bytes(width))));
    }
    // Only the alignment of the bias counts here.
    const Call call = describe(rows, std::bit_cast<void*>(base::kAlignment));
    blas::Choice choice{};
    int found = 0;
    const auto& advise = api().cublasLtMatmulAlgoGetHeuristic;
    const int status =
        advise.unchecked(handle, call.operation.get(), call.w.get(), call.x.get(), call.y.get(),
                         call.y.get(), wishes.get(), 1, &choice, &found);
    if (status == blas::kNotSupported) return std::nullopt;
    blas::check(advise.name, status);
    return found > 0 ? std::optional(choice) : std::nullopt;
  }

  std::int64_t bytes(std::int64_t count) const {
    return count * static_cast<std::int64_t>(size_of(product_.dtype));
  }

  Call describe(std::int64_t rows, const void* bias) const {
    const auto matrix = [&](std::int64_t height, std::int64_t width) {
      return make(api().cublasLtMatrixLayoutCreate, api().cublasLtMatrixLayoutDestroy,
                  product_.dtype == ir::DType::f32 ? kF32 : kF16, height, width, height);
    };
    Call call{make(api().cublasLtMatmulDescCreate, api().cublasLtMatmulDescDestroy, compute_, kF32),
              matrix(product_.n, product_.k), matrix(product_.k, rows), matrix(product_.n, rows)};
    const auto [has_bias, has_residual, has_relu] = product_.epilogue;
    const std::uint32_t epilogue = (has_bias ? blas::kBias : 0) | (has_relu ? blas::kRelu : 0);
    set(api().cublasLtMatmulDescSetAttribute, call.operation, blas::kEpilogue,
        epilogue != 0 ? epilogue : blas::kPlain);
    if (has_bias)
      set(api().cublasLtMatmulDescSetAttribute, call.operation, blas::kBiasPointer, bias);
    return call;
  }

 private:
  gpu::VendorMatMul product_;
  int compute_;
  std::size_t workspace_bytes_;
};

class Product final : public Routine {
 public:
  Product(const Problem& problem, const blas::Choice& for_many, const blas::Choice& for_few)
      : problem_(problem), for_many_(for_many), for_few_(for_few) {}

  void enqueue(Lane& lane, const Operands& operands,
               std::span<const std::int64_t> scalars) const override {
    run(lane, operands, 0, scalars[0]);
  }

 private:
  /// Rows that are refused together go in halves. The trial has shown that one row is taken.
  void run(Lane& lane, const Operands& operands, std::int64_t first, std::int64_t rows) const {
    const int status =
        rows > kMostRows ? blas::kNotSupported : attempt(lane, operands, first, rows);
    if (status != blas::kNotSupported || rows == 1)
      return blas::check(api().cublasLtMatmul.name, status);
    run(lane, operands, first, rows / 2);
    run(lane, operands, first + rows / 2, rows - rows / 2);
  }

  int attempt(Lane& lane, const Operands& operands, std::int64_t first, std::int64_t rows) const {
    auto& handle = lane.workspace.handles<gpu::Owned<Handle>>(&api());
    if (!handle) handle = create_handle(lane.context);
    const gpu::VendorMatMul& product = problem_.product();
    const blas::Choice& choice = rows <= kMostFewRows ? for_few_ : for_many_;
    // What it needs may grow with the rows.
    const std::size_t room = choice.workspace_bytes > 0 ? problem_.workspace_bytes() : 0;
    const auto from = [&](void* start, std::int64_t width) {
      return static_cast<std::byte*>(start) + first * problem_.bytes(width);
    };
    const float alpha = 1;
    const float beta = product.epilogue.residual ? 1 : 0;
    const Problem::Call call = problem_.describe(rows, operands.bias);
    return api().cublasLtMatmul.unchecked(
        handle.get(), call.operation.get(), &alpha, operands.w, call.w.get(),
        from(operands.x, product.k), call.x.get(), &beta,
        from(product.epilogue.residual ? operands.residual : operands.y, product.n), call.y.get(),
        from(operands.y, product.n), call.y.get(), &choice.algorithm, lane.scratch(room), room,
        lane.stream.get());
  }

  Problem problem_;
  blas::Choice for_many_;
  blas::Choice for_few_;
};

}  // namespace

void blas::check(const char* function, int status) {
  if (status == 0) return;
  const std::string call = base::str(function, " gave cuBLAS error ", status);
  if (status == kAllocFailed)
    base::fail(base::Code::out_of_memory, "out of device memory (", call, ")");
  base::fail(status == kNotSupported ? base::Code::unsupported : base::Code::internal, call);
}

Candidates blas_routines(const Context& context, int capability, const gpu::VendorMatMul& matmul,
                         bool tf32) {
  const Context::Current current(context);
  const gpu::Owned<Handle> handle = create_handle(context);
  const Problem problem(matmul, tf32, capability);
  const std::optional<blas::Choice> for_many = problem.choose(handle.get(), kTypicalRows);
  if (!for_many) base::fail(base::Code::unsupported, "cuBLASLt has no algorithm");
  Candidates candidates;
  // The pair serves only if the trial finds that both give a row the same bits.
  if (const auto for_few = problem.choose(handle.get(), kTypicalFewRows);
      for_few && for_few->algorithm != for_many->algorithm) {
    candidates.push_back(std::make_shared<const Product>(problem, *for_many, *for_few));
  }
  candidates.push_back(std::make_shared<const Product>(problem, *for_many, *for_many));
  return candidates;
}

}  // namespace plait::cuda
