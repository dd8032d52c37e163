#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "plait/tensor.h"

namespace plait::server {

/// Triton's classification: the highest `count` elements, each as "VALUE:INDEX" or
/// "VALUE:INDEX:LABEL". With `batched`, those of each item along the first axis.
Tensor top_classes(const Tensor& scores, std::uint64_t count, bool batched,
                   std::span<const std::string> labels);

}  // namespace plait::server
