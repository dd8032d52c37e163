#include "runtime/execute/slices.h"

#include <algorithm>
#include <cmath>

#include "runtime/execute/packing.h"
#include "runtime/execute/trimming.h"

namespace plait::core {
namespace {

/// A slice touches at least this much, or starting it would cost more than running it.
constexpr double kLeastBytes = 1 << 20;
/// Each slice reads again what the items share, and computes again what follows from that alone.
/// Its own activations are at least this share of the first, and this multiple of the second.
constexpr double kShareOfRead = 0.25;
constexpr double kMultipleOfComputed = 4;

}  // namespace

bool is_on_host(const Work& work, const Program& program) {
  const auto on_device = [](const Tensor& tensor) { return !tensor.device().empty(); };
  return std::ranges::none_of(std::span(work.frame.tensors).first(program.input_count),
                              on_device) &&
         std::ranges::none_of(work.buffers, [&](const std::optional<NamedTensor>& buffer) {
           return buffer && on_device(buffer->tensor);
         });
}

std::int64_t slice_size(const Program& program, const Work& work, const Program::Weight& whole,
                        int threads, std::size_t room) {
  if (!program.batch || !whole.ignores_batch_size) return 0;
  const auto items = static_cast<double>(work.frame.symbols[program.batch->symbol]);
  const auto bytes = static_cast<double>(whole.host_bytes + whole.device_bytes);
  const double group_bytes = static_cast<double>(whole.group_bytes) * threads;
  // The other half is for scratch memory.
  const double most_bytes = static_cast<double>(room) / 2;
  const bool fits = bytes <= most_bytes;
  if (items < 2 || (fits && whole.rows < 2 * threads && bytes < 2 * group_bytes)) return 0;
  if (!is_on_host(work, program)) return 0;

  std::vector<std::int64_t> symbols = work.frame.symbols;
  symbols[program.batch->symbol] = 1;
  const Program::Weight one = program.weigh(symbols);
  const auto bytes_of_one = static_cast<double>(one.host_bytes + one.device_bytes);
  const double item_rows = (whole.rows - one.rows) / (items - 1);
  const double item_bytes = (bytes - bytes_of_one) / (items - 1);
  double touched = item_bytes + static_cast<double>(one.output_bytes);
  double shared_inputs = 0;
  for (std::size_t i = 0; i < program.input_count; ++i) {
    const auto size = static_cast<double>(work.frame.tensors[i].byte_size());
    if (program.batch->is_batched[i]) {
      touched += size / items;
    } else {
      shared_inputs += size;
    }
  }
  if (touched <= 0) return 0;

  const double byte_budget =
      std::max(group_bytes, kShareOfRead * static_cast<double>(program.weight_bytes));
  const double most = std::min(item_rows > 0 ? threads / item_rows : items,
                               item_bytes > 0 ? byte_budget / item_bytes : items);
  const double least = std::max({kLeastBytes, kShareOfRead * shared_inputs,
                                 kMultipleOfComputed * (bytes_of_one - item_bytes)}) /
                       touched;
  const double fitting = item_bytes > 0 ? 1 + (most_bytes - bytes_of_one) / item_bytes : items;
  // The sum keeps a budget that whole items fill exactly from being rounded down.
  const double size = std::floor(std::max(std::min(std::max(most, least), fitting), 1.0) + 1e-6);
  if (size >= items || (fits && items < 2 * size)) return 0;
  return static_cast<std::int64_t>(std::ceil(items / std::ceil(items / size)));
}

Frame frame_of_items(const Program& program, const Work& work, std::int64_t first,
                     std::int64_t count) {
  const ir::Batch& batch = *program.batch;
  const std::int64_t items = work.frame.symbols[batch.symbol];
  const auto part_of = [&](const Tensor& whole) {
    Shape shape = whole.shape();
    shape[0] = shape[0] / items * count;
    return view(whole, whole.byte_size() / items * first, std::move(shape));
  };
  Frame frame{std::vector<Tensor>(program.tensor_count), work.frame.symbols};
  frame.symbols[batch.symbol] = count;
  for (std::size_t i = 0; i < program.input_count; ++i) {
    const Tensor& input = work.frame.tensors[i];
    frame.tensors[i] = batch.is_batched[i] ? part_of(input) : input;
  }
  for (const Tensor& output : work.batch_outputs) frame.outputs.push_back(part_of(output));
  return frame;
}

void run_slice(Runner& runner, Work& work) {
  const Program& program = runner.program();
  const std::int64_t items = work.frame.symbols[program.batch->symbol];
  const std::int64_t first = work.items_done;
  if (first == 0) work.batch_outputs = runner.allocate_outputs(work);
  std::int64_t count = std::min(work.slice_size, items - first);
  if (work.item_lengths.empty()) {
    Frame frame = frame_of_items(program, work, first, count);
    const Member member{&work, &frame};
    runner.run({&member, 1}, /*fits=*/true);
  } else {
    count = run_trimmed(runner, work);
  }
  work.items_done += count;
  if (work.items_done < items) return;
  work.items_done = 0;
  for (std::size_t i = 0; i < program.results.size(); ++i)
    work.frame.tensors[program.results[i].tensor] = work.batch_outputs[i];
}

}  // namespace plait::core
