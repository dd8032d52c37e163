#include "base/digest.h"

#define XXH_STATIC_LINKING_ONLY
#define XXH_IMPLEMENTATION
#define XXH_NAMESPACE plait_
#include <xxhash.h>

#include <cinttypes>
#include <cstdio>

namespace plait::base {

Digest::Digest() : state_(std::make_shared<XXH3_state_t>()) { XXH3_128bits_reset(state_.get()); }

void Digest::add(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

void Digest::add_field(std::string_view bytes) {
  add(std::to_string(bytes.size()) + ":");
  add(bytes);
}

Digest::Sum Digest::sum() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return {hash.high64, hash.low64};
}

std::string Digest::hex() const {
  const auto [high, low] = sum();
  std::array<char, 33> text{};
  std::snprintf(text.data(), text.size(), "%016" PRIx64 "%016" PRIx64, high, low);
  return text.data();
}

}  // namespace plait::base
