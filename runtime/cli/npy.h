#pragma once

#include <ostream>
#include <string_view>

#include "plait/tensor.h"

namespace plait::cli {

/// Decodes a whole .npy file of version 1, 2 or 3, in any byte and axis order. Throws
/// `plait::Error`, and allocates no more than `bytes` holds.
Tensor decode_npy(std::string_view bytes);

/// A type that NumPy lacks is written as f32 or i8, which holds it exactly.
void encode_npy(const Tensor& tensor, std::ostream& out);

}  // namespace plait::cli
