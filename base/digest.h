#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace plait::base {

/// A 128-bit checksum that runs at the speed of memory. It finds accidents, not forgeries.
class Digest {
 public:
  using Sum = std::array<std::uint64_t, 2>;

  Digest();

  void add(std::string_view bytes);
  /// With its length, so that two lists of fields never run together alike.
  void add_field(std::string_view bytes);

  Sum sum() const;
  std::string hex() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

}  // namespace plait::base
