#pragma once

#include <algorithm>
#include <vector>

#include "runtime/schedule/stream.h"

namespace plait::core {

/// The streams that are free to take a group, on the devices that are not lost.
class IdleStreams {
 public:
  explicit IdleStreams(std::size_t devices) : devices_(devices) {}

  void add(Stream& stream) { idle_.push_back(&stream); }
  std::size_t size() const { return idle_.size(); }
  bool none_is_busy() const { return std::ranges::none_of(devices_, &Load::busy); }

  /// One of the device with the least to do, and of those the one that ran last: its memory is in
  /// the cache, and unused streams take none.
  Stream& take() {
    const auto busy = [this](const Stream* stream) { return devices_[stream->device()].busy; };
    const auto best = std::ranges::min_element(idle_.rbegin(), idle_.rend(), {}, busy);
    Stream& stream = **best;
    idle_.erase(std::prev(best.base()));
    ++devices_[stream.device()].busy;
    return stream;
  }

  /// A lost device gets no more work, unless it is the last: requests then fail with the cause.
  void give_back(Stream& stream, bool lost) {
    Load& device = devices_[stream.device()];
    --device.busy;
    idle_.push_back(&stream);
    if (lost && std::ranges::count(devices_, false, &Load::lost) > 1) device.lost = true;
    if (!device.lost) return;
    std::erase_if(idle_, [&](const Stream* other) { return other->device() == stream.device(); });
  }

 private:
  struct Load {
    int busy = 0;
    bool lost = false;
  };

  std::vector<Stream*> idle_;
  std::vector<Load> devices_;
};

}  // namespace plait::core
