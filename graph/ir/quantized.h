// The composites of quantised arithmetic.
#pragma once

#include "graph/ir/builder.h"

namespace plait::ir {

inline bool is_quantized(Op op) { return op >= Op::quantize && op <= Op::packed_matmul; }

/// `expand` for those.
ValueId expand_quantized(Builder& builder, const Node& node);

/// What `quantize` gives for a zero point of type `dtype`, as real numbers. All operands are real.
ValueId quantized_values(Builder& builder, ValueId x, ValueId scale, ValueId zero, DType dtype);

/// The unsigned fields of `bits` bits in u8 [..., n], lowest first, as f32 [..., n * 8 / bits].
ValueId unpack_fields(Builder& builder, ValueId bytes, std::int64_t bits);

}  // namespace plait::ir
