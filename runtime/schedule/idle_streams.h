#pragma once

#include <algorithm>
#include <span>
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

  std::span<Stream* const> all() const { return idle_; }

  /// One of the device with the least to do, and of those the one that ran last: its memory is in
  /// the cache, and unused streams take none.
  Stream& next() const {
    if (devices_.size() == 1) return *idle_.back();
    const auto busy = [this](const Stream* stream) { return devices_[stream->device()].busy; };
    return **std::ranges::min_element(idle_.rbegin(), idle_.rend(), {}, busy);
  }

  Stream& take() { return take(next()); }
  Stream& take(Stream& stream) {
    idle_.erase(std::prev(std::find(idle_.rbegin(), idle_.rend(), &stream).base()));
    ++devices_[stream.device()].busy;
    return stream;
  }

  /// For one that has only freed its memory: it comes after those that have theirs.
  void give_back_cold(Stream& stream) {
    give_back(stream, false);
    std::ranges::stable_partition(idle_, [](const Stream* any) { return !any->holds_memory(); });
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
