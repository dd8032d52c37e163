// Floating-point formats of at most 8 bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace plait::ir {

/// A sign, an exponent and a fraction, in the low bits of a byte.
struct Minifloat {
  /// Which codes are not numbers.
  enum class Specials : std::uint8_t {
    ieee,           ///< The highest exponent holds infinity and the NaNs.
    highest,        ///< The highest code of each sign is NaN.
    negative_zero,  ///< That code is NaN.
    none,
  };

  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;

  constexpr int sign_bit() const { return 1 << (exponent_bits + fraction_bits); }
  /// The code of the largest finite value.
  constexpr int largest() const {
    if (specials == Specials::ieee) return sign_bit() - (1 << fraction_bits) - 1;
    return sign_bit() - (specials == Specials::highest ? 2 : 1);
  }

  double decode(int code) const {
    const int magnitude = code & (sign_bit() - 1);
    const double sign = (code & sign_bit()) != 0 ? -1 : 1;
    if (specials == Specials::ieee && magnitude == largest() + 1) return sign * HUGE_VAL;
    if (magnitude > largest() || (specials == Specials::negative_zero && code == sign_bit())) {
      return std::copysign(std::numeric_limits<double>::quiet_NaN(), sign);
    }
    const int exponent = std::max(magnitude >> fraction_bits, 1);
    const int steps = magnitude - ((exponent - 1) << fraction_bits);
    return sign * std::ldexp(steps, exponent - bias - fraction_bits);
  }

  /// Rounds to nearest, ties to even. What is too large becomes infinity, or else NaN, or else the
  /// largest value. Without a NaN, that becomes a zero.
  int encode(double value) const {
    const int sign = std::signbit(value) ? sign_bit() : 0;
    if (std::isnan(value) && specials == Specials::none) return sign ^ sign_bit();
    if (std::isnan(value) && specials == Specials::ieee) return sign | (sign_bit() - 2);
    int magnitude = sign_bit();
    if (std::isfinite(value)) {
      const int exponent = value == 0 ? 1 : std::max(std::ilogb(value) + bias, 1);
      const double steps = std::ldexp(std::abs(value), fraction_bits + bias - exponent);
      magnitude = ((exponent - 1) << fraction_bits) + static_cast<int>(std::nearbyint(steps));
    }
    if (specials == Specials::negative_zero) {
      if (magnitude > largest()) return sign_bit();
      return magnitude == 0 ? 0 : sign | magnitude;
    }
    return sign | std::min(magnitude, largest() + (specials == Specials::none ? 0 : 1));
  }
};

/// The powers of two from 2^-127 to 2^127, and NaN.
struct PowerOfTwo {
  static constexpr int kNan = 255;

  static double decode(int code) {
    return code == kNan ? std::numeric_limits<double>::quiet_NaN() : std::ldexp(1, code - 127);
  }

  /// Rounds to nearest, ties upwards. What is then out of range becomes NaN.
  static int encode(double value) {
    if (!std::isfinite(value) || value <= 0) return kNan;
    const int exponent = std::ilogb(value);
    const int code = exponent + 127 + (value >= std::ldexp(1.5, exponent) ? 1 : 0);
    return code < 0 ? kNan : std::min(code, kNan);
  }
};

}  // namespace plait::ir
