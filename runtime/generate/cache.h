#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "plait/error.h"
#include "plait/tensor.h"
#include "runtime/generate/decoder_graph.h"
#include "runtime/loader/device.h"
#include "runtime/process/budget.h"

namespace plait::generate {

/// One sequence's keys and values, in tokens. A copy shares the memory.
struct Cache {
  /// The most that it will ever hold.
  std::int64_t capacity = 0;
  std::int64_t length = 0;
  /// What each part of `memory` can hold. Both are empty until the first step.
  std::int64_t room = 0;
  std::shared_ptr<std::byte> memory{};
};

/// Where a decoder's caches lie, and how they grow. On the host one has room for its capacity from
/// the start, since only written pages take memory. On a device its room doubles when it is full.
class CacheLayout {
 public:
  CacheLayout(std::vector<CachePart> parts, std::shared_ptr<const core::Device> device);

  const std::vector<CachePart>& parts() const { return parts_; }
  /// What one token adds to a cache.
  std::size_t token_bytes() const { return token_bytes_; }

  /// The memory budget that caches count against. Null on a device that has none.
  core::Budget* budget() const { return budget_; }
  /// What the caches of all generators have of it.
  std::size_t bytes_in_use() const {
    return budget_ != nullptr ? budget_->used(base::Use::caches) : 0;
  }
  /// How many tokens it has room for in one generator, whose caches have `own` bytes of it.
  std::int64_t tokens_in_budget(std::size_t own) const;
  /// Whether a new cache of that many tokens would take memory that other work is waiting for.
  bool is_awaited(std::int64_t tokens, bool is_starved) const;
  /// Set if it would have no room for that many, even without any other cache.
  std::optional<Error> refusal(std::int64_t tokens) const;

  /// How many tokens' worth of memory the cache takes once it holds `length`.
  std::int64_t footprint(const Cache& cache, std::int64_t length) const;

  /// The cache if it has room for `length`; else new memory, which a step must fill from it.
  Cache with_room(const Cache& cache, std::int64_t length) const;

  /// By part: the first `length` tokens.
  std::vector<Tensor> views(const Cache& cache, std::int64_t length) const;

 private:
  std::shared_ptr<std::byte> allocate(std::size_t bytes) const;

  std::vector<CachePart> parts_;
  std::size_t token_bytes_ = 0;
  /// Null for the host.
  std::shared_ptr<const core::Device> device_;
  core::Budget* budget_;
};

}  // namespace plait::generate
