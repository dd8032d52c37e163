#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/charge.h"
#include "base/counter.h"
#include "graph/onnx/import.h"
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
  /// For a slice of a batch, by output: its part of that.
  std::vector<Tensor> outputs{};
  /// Whether a stage may write over the tensor that it finds in an output's place.
  bool has_spares = false;
};

/// The bytes that a request takes at least, as far as they are known before it starts.
struct Need {
  std::size_t outputs = 0;
  /// For arenas.
  std::size_t host = 0;
  std::size_t device = 0;
  /// What an earlier try needed on the host in all, when it ran short.
  std::size_t learnt = 0;

  std::size_t on_host() const { return std::max(outputs + host, learnt); }
};

/// A request whose inputs fit only a variant of the model.
struct Departing {
  Tensors inputs;
  onnx::Departure departure;
  /// What does not fit the model as it is declared. Empty if it only gives inputs with a default.
  std::string mismatch;
};

/// What a stream needs of one request, and what it leaves there.
struct Work {
  /// Whose memory it may wait for, before it starts.
  enum class WaitsFor : std::uint8_t { nothing, requests, anything };

  bool is_cancelled() const { return __atomic_load_n(&cancelled, __ATOMIC_RELAXED) != 0; }
  bool is_half_done() const { return items_done > 0; }

  /// Frees what its run has left in the frame, and takes its outputs out of the budget.
  void drop_results() {
    frame.tensors.resize(std::min(input_count, frame.tensors.size()));
    batch_outputs.clear();
    items_done = 0;
    charge.force(0);
  }

  Frame frame;
  std::size_t input_count = 0;
  /// If set, the frame is filled only when it runs.
  std::unique_ptr<const Departing> departing;
  Texts texts;
  /// For random operators: 0 until one runs, and by node, how often it has in this variant.
  std::uint64_t seed = 0;
  std::map<std::string, std::int64_t> draws;
  /// Empty, or by output: the caller's memory for it.
  std::vector<std::optional<NamedTensor>> buffers;
  /// For tensors that lie on a device.
  const Plugins* plugins = nullptr;
  /// Its share of a group, as in `Program::Weight`.
  double load = 1;
  bool has_exact_load = false;
  Need need;
  WaitsFor waits_for = WaitsFor::anything;
  /// How often it has started again, after it ran short of memory.
  int retries = 0;
  /// The size of its group, if it may be sent back to the queue for keeping the others waiting in
  /// a loop; whether it has just been, and how often in all.
  std::size_t group_size = 0;
  bool is_straggler = false;
  int restarts = 0;
  /// For its outputs and strings, until they are delivered.
  base::Charge charge{base::Use::requests};
  /// For a batch that runs in slices: their size, and until the last, the items done and the
  /// outputs.
  std::int64_t slice_size = 0;
  std::int64_t items_done = 0;
  std::vector<Tensor> batch_outputs;
  /// Empty, or for each item of such a batch: the positions that it runs with, alone.
  std::vector<std::int64_t> item_lengths;
  /// Accessed atomically; a plain integer because it crosses the ABI.
  std::int32_t cancelled = 0;
  /// Whether the thread that exits has made it since, as in the destructor of a static.
  bool runs_during_exit = false;
  int priority = 0;
  /// Set if it may wait for its group to fill.
  base::Deadline latest_start;
  /// Rises with each arrival at the scheduler, and is 0 before. Guarded by the scheduler's lock.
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
