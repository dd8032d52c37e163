// Matmuls through cuBLASLt, whose matrices are column-major: it computes y' = w' · x'.
#include <algorithm>
#include <bit>
#include <numeric>

#include "plugins/cuda/queue.h"
#include "plugins/cuda/toolkit.h"

namespace plait::cuda {
namespace {

// The algorithm is chosen for a woven group of this many rows, and serves all counts.
constexpr std::int64_t kTypicalRows = 1024;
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

class Product final : public Routine {
 public:
  Product(const Context& context, const gpu::VendorMatMul& matmul, bool tf32)
      : product_(matmul),
        compute_(tf32 && matmul.dtype == ir::DType::f32 ? blas::kComputeTf32 : blas::kCompute32) {
    const Context::Current current(context);
    // With no workspace, which is the default, and no reduction, no sum is split over blocks.
    const Descriptor wishes =
        make(api().cublasLtMatmulPreferenceCreate, api().cublasLtMatmulPreferenceDestroy);
    const auto& wish = api().cublasLtMatmulPreferenceSetAttribute;
    set(wish, wishes, blas::kReductionMask, std::uint32_t{0});
    for (const auto& [key, width] :
         {std::pair(blas::kAlignmentB, matmul.k), std::pair(blas::kAlignmentC, matmul.n),
          std::pair(blas::kAlignmentD, matmul.n)}) {
      set(wish, wishes, key, static_cast<std::uint32_t>(std::gcd(16, bytes(width))));
    }
    // Only the alignment of the bias counts here.
    const Call call = describe(kTypicalRows, std::bit_cast<void*>(base::kAlignment));
    int found = 0;
    api().cublasLtMatmulAlgoGetHeuristic(create_handle(context).get(), call.operation.get(),
                                         call.w.get(), call.x.get(), call.y.get(), call.y.get(),
                                         wishes.get(), 1, &choice_, &found);
    if (found == 0) base::fail(base::Code::unsupported, "cuBLASLt has no algorithm");
  }

  void enqueue(Lane& lane, const Operands& operands,
               std::span<const std::int64_t> scalars) const override {
    auto& handle = lane.workspace.handles<gpu::Owned<Handle>>(&api());
    if (!handle) handle = create_handle(lane.context);
    const float alpha = 1;
    const float beta = product_.epilogue.residual ? 1 : 0;
    for (std::int64_t row = 0; row < scalars[0]; row += kMostRows) {
      const auto from = [&](void* start, std::int64_t width) {
        return static_cast<std::byte*>(start) + row * bytes(width);
      };
      const Call call = describe(std::min(scalars[0] - row, kMostRows), operands.bias);
      api().cublasLtMatmul(
          handle.get(), call.operation.get(), &alpha, operands.w, call.w.get(),
          from(operands.x, product_.k), call.x.get(), &beta,
          from(product_.epilogue.residual ? operands.residual : operands.y, product_.n),
          call.y.get(), from(operands.y, product_.n), call.y.get(), &choice_.algorithm, nullptr, 0,
          lane.stream.get());
    }
  }

 private:
  struct Call {
    Descriptor operation, w, x, y;
  };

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

  gpu::VendorMatMul product_;
  int compute_;
  blas::Choice choice_{};
};

}  // namespace

void blas::check(const char* function, int status) {
  if (status == 0) return;
  const std::string call = base::str(function, " gave cuBLAS error ", status);
  if (status == kAllocFailed)
    base::fail(base::Code::out_of_memory, "out of device memory (", call, ")");
  base::fail(status == kNotSupported ? base::Code::unsupported : base::Code::internal, call);
}

std::shared_ptr<const Routine> blas_routine(const Context& context, const gpu::VendorMatMul& matmul,
                                            bool tf32) {
  return std::make_shared<const Product>(context, matmul, tf32);
}

}  // namespace plait::cuda
