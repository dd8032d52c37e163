#pragma once

#include <cstdint>

namespace plait::cpu {

/// A function that a kernel applies to its results while they are still in the nearest cache.
enum class Activation : std::uint8_t { none, relu, gelu_erf, gelu_tanh, sigmoid, tanh };

/// Applies it in place, for results that come from elsewhere.
void apply_activation(Activation activation, float* data, std::int64_t count);

}  // namespace plait::cpu
