#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/counter.h"
#include "plait/error.h"
#include "plait/request.h"
#include "plait/tensor.h"
#include "runtime/execute/request_strings.h"

namespace plait::core {

class Plugins;

/// One run of one program: the table that `Program` describes, and the value of each symbol.
struct Frame {
  std::vector<Tensor> tensors;
  std::vector<std::int64_t> symbols;
};

/// What a stream needs of one request, and what it leaves there.
struct Work {
  Frame frame;
  Texts texts;
  /// For random operators: 0 until one runs, and by node, how often it has in this variant.
  std::uint64_t seed = 0;
  std::map<std::string, std::int64_t> draws;
  /// Empty, or by output: the caller's memory for it.
  std::vector<std::optional<NamedTensor>> buffers;
  /// For tensors that lie on a device.
  const Plugins* plugins = nullptr;
  /// Its share of a group.
  double load = 1;
  /// Accessed atomically; a plain integer because it crosses the ABI.
  std::int32_t cancelled = 0;
  /// Whether the thread that exits has made it since, as in the destructor of a static.
  bool runs_during_exit = false;
  int priority = 0;
  /// Set if it may wait for its group to fill.
  base::Deadline latest_start;
  /// Rises with each arrival in the queue, and is 0 outside it. Guarded by the scheduler's lock.
  std::uint64_t ticket = 0;
  /// Set if it has been in the queue.
  base::Deadline arrival;

  Tensors outputs;
  std::optional<Error> error;
  /// Whether the error is that the stream's device is lost.
  bool lost_device = false;
  Timing timing;
};

}  // namespace plait::core
