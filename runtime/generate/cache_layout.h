#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "plait/error.h"
#include "runtime/generate/decoder_graph.h"
#include "runtime/loader/device.h"
#include "runtime/process/budget.h"

namespace plait::generate {

/// The tokens of a page. Prefill is cut at the same places, so a step writes to one page.
inline constexpr std::int64_t kPageTokens = 128;

constexpr std::int64_t pages_for(std::int64_t tokens) {
  return (tokens + kPageTokens - 1) / kPageTokens;
}

/// What a decoder's pages hold, where they lie, and how many the memory budget allows.
class CacheLayout {
 public:
  CacheLayout(std::vector<CachePart> parts, std::shared_ptr<const core::Device> device);

  const std::vector<CachePart>& parts() const { return parts_; }
  /// Null for the host.
  const std::shared_ptr<const core::Device>& device() const { return device_; }
  /// What one token adds to a cache.
  std::size_t token_bytes() const { return token_bytes_; }
  std::size_t bytes_of(std::int64_t pages) const {
    return token_bytes_ * static_cast<std::size_t>(pages * kPageTokens);
  }
  /// How many pages take at least that much memory.
  std::int64_t pages_in(std::size_t bytes) const {
    return static_cast<std::int64_t>((bytes + bytes_of(1) - 1) / bytes_of(1));
  }

  /// The memory budget that caches count against. Null on a device that has none.
  core::Budget* budget() const { return budget_; }
  /// What the requests of all generators have of it.
  std::size_t bytes_in_use() const {
    return budget_ != nullptr ? budget_->used(base::Use::caches) : 0;
  }
  /// How many pages it has room for in one generator, whose requests have `own` bytes of it.
  std::int64_t pages_in_budget(std::size_t own) const;
  /// Whether that many new pages would take memory that other work is waiting for.
  bool is_awaited(std::int64_t pages, bool is_starved) const;
  /// Set if it would have no room for that many, even without any others.
  std::optional<Error> refusal(std::int64_t pages) const;

 private:
  std::vector<CachePart> parts_;
  std::size_t token_bytes_ = 0;
  std::shared_ptr<const core::Device> device_;
  core::Budget* budget_;
};

}  // namespace plait::generate
