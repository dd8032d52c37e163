// How Plait's own devices share the process's cores and memory with other models. These extensions
// of the ABI are private, and a plugin that skips them still works.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/charge.h"
#include "plait/plugin.h"

namespace plait::sdk {

/// In the chain of `PlaitHost`.
struct Budgets {
  static constexpr std::uint32_t kKind = 0x201;

  PlaitExtension header{sizeof(Budgets), nullptr, kKind};
  base::Ledger* (*of_host)() noexcept = nullptr;
  /// The same for each call with that name. `bytes` is how much memory the device has. Null if
  /// there is no memory to make one.
  base::Ledger* (*of_device)(const char* name, std::size_t bytes) noexcept = nullptr;
};

/// What a lone request takes in one partition.
struct Footprint {
  /// The least that the arena must have.
  std::size_t bytes = 0;
  /// The device's budgets for a group: the share of its rows that the request fills, or 0 where
  /// nothing weaves, and its bytes of activations.
  double rows = 0;
  std::size_t group_bytes = 0;
  /// Whether an item of a batch gets the same bits whatever the batch's size.
  bool ignores_batch_size = false;
};

/// In the chain of `PlaitWeighArgs`.
struct Weighing {
  static constexpr std::uint32_t kKind = 0x202;

  PlaitExtension header{sizeof(Weighing), nullptr, kKind};
  Footprint* footprint = nullptr;
};

/// How the host has a stream free what it keeps between groups.
struct MemoryRelease {
  void* stream = nullptr;
  void (*call)(void* stream) noexcept = nullptr;
};

/// In the chain of `PlaitCreateStreamArgs`.
struct StreamSharing {
  static constexpr std::uint32_t kKind = 0x203;

  PlaitExtension header{sizeof(StreamSharing), nullptr, kKind};
  void* context = nullptr;
  /// Call it between kernels, with no lock held. It waits while other work has the stream's core,
  /// and returns how many threads the next kernel has: all of the stream's, unless `may_narrow`.
  std::int32_t (*yield)(void* context, bool may_narrow) noexcept = nullptr;
  /// For the plugin to fill in during `create_stream`.
  MemoryRelease* release = nullptr;
};

/// What holds for a partition at all sizes.
struct Traits {
  bool weaves = false;
  /// Whether its kernels meet the conditions of `ir::Padding`.
  bool ignores_padding = false;
};

/// In the chain of `PlaitDescribeArgs`.
struct Description {
  static constexpr std::uint32_t kKind = 0x204;

  PlaitExtension header{sizeof(Description), nullptr, kKind};
  Traits* traits = nullptr;
};

/// The first extension of that kind, or null.
template <class Extension>
const Extension* find_extension(const PlaitExtension* chain) {
  while (chain != nullptr && chain->kind != Extension::kKind) chain = chain->next;
  return reinterpret_cast<const Extension*>(chain);
}

}  // namespace plait::sdk
