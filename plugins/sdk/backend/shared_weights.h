// The programs of one model, such as its variants and the branches of an If, are compiled apart and
// mostly come to the same weights. They find each other's by content, so no pass or kernel has to
// say what it made them from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "graph/ir/bytes.h"
#include "plait/plugin.h"

namespace plait::sdk {

/// In the chain of `PlaitCompileArgs`, where a model may have several programs on the device.
struct WeightSharing {
  static constexpr std::uint32_t kKind = 0x200;

  /// Memory on the device, and the hold on it.
  struct Held {
    const void* address;
    PlaitHold hold;
  };

  PlaitExtension header;
  void* context;
  /// Gives the memory of a program that has these `bytes` of the host's already. If none has, it
  /// calls `make`, and gives and remembers that memory. A null address is a failure.
  Held (*find_or_make)(void* context, const void* bytes, std::size_t size, Held (*make)(void* arg),
                       void* arg);
};

/// These two take a pointer across the ABI. Neither side's `shared_ptr` crosses it.
PlaitHold hold_on(std::shared_ptr<const void> memory);
ir::Bytes held(const void* address, PlaitHold hold);

/// The plugin's side of `WeightSharing`, while one program compiles.
class SharedWeights {
 public:
  /// Shares nothing.
  SharedWeights() = default;
  explicit SharedWeights(const PlaitExtension* chain);

  bool is_on() const { return sharing_ != nullptr; }

  /// What `make` returns, which is `bytes` or a copy on the device, unless that exists already.
  ir::Bytes find_or_make(std::span<const std::byte> bytes,
                         const std::function<ir::Bytes()>& make) const;

 private:
  const WeightSharing* sharing_ = nullptr;
};

}  // namespace plait::sdk
