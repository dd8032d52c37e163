// Element types, and the element-wise operators, as expressions in a kernel. An operand must be a
// name or in brackets, and may be evaluated more than once.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/ir/dtype.h"
#include "graph/ir/op.h"

namespace plait::gpu::kernels {

/// The C type of an element in memory.
std::string_view stored_type(ir::DType dtype);
/// The unsigned type that moves such an element.
ir::DType bits_type(ir::DType dtype);
/// The C type of an element in a register: f32 for the 16-bit reals. Minifloats have none.
std::string_view value_type(ir::DType dtype);
bool is_signed_integer(ir::DType dtype);
/// The type in which elements are summed: f32, f64, i64 or u64.
ir::DType sum_type(ir::DType dtype);

std::string loaded(ir::DType dtype, std::string_view element);
/// Rounds, or for an integer of any type, wraps.
std::string stored(ir::DType dtype, std::string_view value);
/// The value that storing and loading leave.
std::string rounded(ir::DType dtype, std::string_view value);
/// The value of the element whose bytes are the low ones of an i64.
std::string from_bits(ir::DType dtype, std::string_view bits);

/// The end of the type's range on the side of `sign`: an infinity, if it has one.
std::string extreme(ir::DType dtype, int sign);

/// A cast. Round the result as one of `to`.
std::string converted(ir::DType from, ir::DType to, std::string_view value);

/// An element-wise operator other than a cast, on values of `dtype`, with the results of the
/// reference kernels. `variant` picks GELU's approximation, or is a known exponent of 2 or 3.
std::string applied(ir::Op op, ir::DType dtype, std::span<const std::string> operands,
                    int variant = 0);

/// The same, on the operands a and b of a macro.
std::string combination(ir::Op op, ir::DType dtype);

}  // namespace plait::gpu::kernels
