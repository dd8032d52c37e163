#pragma once

#include <cstdint>
#include <limits>

namespace plait::cpu {

struct Bounds {
  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();

  bool operator==(const Bounds&) const = default;
};

/// clamp(core(x) × scale + shift). Clip, LeakyRelu, HardSigmoid, HardSwish and SiLU all have this
/// form, however an exporter spells them, and so take one pass.
struct Formula {
  enum class Core : std::uint8_t {
    identity,
    leaky,      ///< x below 0 ? x × slope : x
    hard_gate,  ///< x × clamp(x × slope + offset, gate)
    silu,       ///< x × sigmoid(x × slope)
  };

  Core core = Core::identity;
  float slope = 1;
  float offset = 0;
  Bounds gate;
  float scale = 1;
  /// Adding −0 changes nothing, not even −0.
  float shift = -0.0F;
  Bounds bounds;

  [[nodiscard]] bool is_clamp() const { return core == Core::identity && scale == 1 && shift == 0; }
};

/// Applies it in place to `rows` rows of `columns` floats that start `stride` apart.
void apply_formula(const Formula& formula, float* data, std::int64_t rows, std::int64_t columns,
                   std::int64_t stride);

}  // namespace plait::cpu
