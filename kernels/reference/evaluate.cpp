#include "kernels/reference/evaluate.h"

#include "base/fault.h"
#include "base/memory.h"
#include "kernels/reference/families.h"

namespace plait::reference {

void evaluate(const ir::Call& call) {
  evaluate_with(call, [] {});
}

void evaluate_with(const ir::Call& call, const Checkpoint& checkpoint) {
  using ir::Op;
  if (ir::info(call.op).composite) base::fail(base::Code::internal, call.op, " is not a primitive");
  // An index is out of range even if the row that it names would be empty.
  if (call.op == Op::gather) return gather(call);
  if (call.op == Op::scatter) return scatter(call);
  if (base::element_count(call.output.extents) == 0) return;
  if (ir::info(call.op).elementwise) return elementwise(call);
  if (ir::is_reduction(call.op)) return reduce(call);
  switch (call.op) {
    case Op::dims: return dims(call);
    case Op::iota: return iota(call);
    case Op::reshape: return reshape(call);
    case Op::transpose: return transpose(call);
    case Op::broadcast: return broadcast(call);
    case Op::slice: return slice(call);
    case Op::concat: return concat(call);
    case Op::pad: return pad(call);
    case Op::cumsum:
    case Op::cumprod:
    case Op::log_cumsum_exp: return cumulate(call);
    case Op::bitcast: return reshape(call);
    case Op::uniform: return uniform(call);
    case Op::top_k: return top_k(call);
    case Op::det: return det(call, checkpoint);
    case Op::fft: return fft(call);
    case Op::suppress: return suppress(call, checkpoint);
    case Op::nonzero: return nonzero(call);
    case Op::first_equal: return first_equal(call);
    case Op::col2im: return col2im(call);
    case Op::stft: return stft(call, checkpoint);
    case Op::roi_pool: return roi_pool(call, checkpoint);
    case Op::forest: return forest(call, checkpoint);
    case Op::max_pool_indices: return max_pool_indices(call, checkpoint);
    case Op::matmul: return matmul(call, checkpoint);
    case Op::conv: return conv(call, checkpoint);
    case Op::max_pool:
    case Op::avg_pool: return pool(call, checkpoint);
    default: base::fail(base::Code::internal, call.op, " has no reference kernel");
  }
}

std::size_t working_bytes(const ir::Call& call) {
  using ir::Op;
  const auto wide = [](const auto& tensor) {
    return sizeof(double) * static_cast<std::size_t>(base::element_count(tensor.extents));
  };
  std::size_t inputs = 0;
  for (const ir::ConstView& input : call.inputs) inputs += wide(input);
  switch (call.op) {
    case Op::nonzero:
      if (call.inputs[0].dtype == ir::DType::f32 || call.inputs[0].dtype == ir::DType::boolean)
        return 0;
      [[fallthrough]];
    case Op::scatter:
    case Op::cumsum:
    case Op::cumprod:
    case Op::log_cumsum_exp:
    case Op::first_equal:
    case Op::max_pool_indices:
    case Op::matmul: return inputs;
    case Op::col2im:
    case Op::conv:
    case Op::max_pool:
    case Op::avg_pool: return inputs + wide(call.output);
    default: return ir::is_reduction(call.op) ? wide(call.output) : 0;
  }
}

}  // namespace plait::reference
