#include "runtime/execute/trimming.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>

#include "runtime/execute/packing.h"
#include "runtime/execute/slices.h"

namespace plait::core {
namespace {

/// With less padding than this share, a request gains more by weaving with others.
constexpr double kWorthTrimming = 0.05;
constexpr std::size_t kMostMembers = 256;

double element(const Tensor& tensor, std::int64_t index) {
  return ir::load_real(static_cast<ir::DType>(tensor.type()), tensor.data(), index);
}

bool has_positions(const ir::Padding& padding) {
  return std::ranges::count(padding.has_positions, true) > 0;
}

/// A bad index must fail the request, even in the padding.
bool has_valid_indices(const ir::Padding& padding, const Frame& frame) {
  for (std::size_t i = 0; i < padding.table_rows.size(); ++i) {
    const auto rows = static_cast<double>(padding.table_rows[i]);
    const Tensor& indices = frame.tensors[i];
    for (std::int64_t at = 0; rows > 0 && std::cmp_less(at, indices.size()); ++at) {
      const double index = element(indices, at);
      if (index < -rows || index >= rows) return false;
    }
  }
  return true;
}

/// Only the first `length` positions of an item.
Tensor start_of(const Tensor& item, std::int64_t length) {
  Shape shape = item.shape();
  shape[1] = length;
  return view(item, 0, std::move(shape));
}

void clear_hidden(const Tensor& mask, std::int64_t item, Tensor& output) {
  const std::int64_t length = mask.shape()[1];
  const std::size_t bytes = output.byte_size() / mask.size();
  for (std::int64_t at = item * length; bytes > 0 && at < (item + 1) * length; ++at) {
    if (element(mask, at) == 0)
      std::memset(static_cast<std::byte*>(output.data()) + at * bytes, 0, bytes);
  }
}

}  // namespace

std::vector<std::int64_t> trimmed_lengths(const Program& program, const Work& work) {
  if (!program.padding || !is_on_host(work, program)) return {};
  const ir::Padding& padding = *program.padding;
  const Tensor& mask = work.frame.tensors[padding.mask];
  const std::int64_t length = mask.shape()[1];
  if (length > padding.longest || mask.size() == 0) return {};
  std::vector<std::int64_t> lengths;
  std::vector<std::int64_t> symbols = work.frame.symbols;
  symbols[program.batch->symbol] = 1;
  bool hides_any = false;
  for (std::int64_t first = 0; std::cmp_less(first, mask.size()); first += length) {
    std::int64_t kept = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      const double value = element(mask, first + i);
      if (value != 0 && value != 1) return {};
      if (value == 1) kept = i + 1;
      hides_any = hides_any || value == 0;
    }
    // Hidden keys do count where there are no others.
    symbols[padding.length] =
        kept == 0 ? length : std::min(std::max(kept, padding.shortest), length);
    lengths.push_back(symbols[padding.length]);
    if (lengths.back() < length && !program.checks.hold(symbols)) lengths.back() = length;
  }
  const auto positions = static_cast<double>(std::reduce(lengths.begin(), lengths.end()));
  const bool is_worth_it =
      has_positions(padding) ? hides_any
                             : positions <= (1 - kWorthTrimming) * static_cast<double>(mask.size());
  if (!is_worth_it || !has_valid_indices(padding, work.frame)) return {};
  return lengths;
}

std::int64_t run_trimmed(Runner& runner, Work& work) {
  const Program& program = runner.program();
  const ir::Padding& padding = *program.padding;
  const Tensor& mask = work.frame.tensors[padding.mask];
  const std::int64_t first = work.items_done;
  std::int64_t room = work.slice_size * mask.shape()[1];
  std::deque<Frame> frames;
  std::vector<Member> members;
  for (const std::int64_t length : std::span(work.item_lengths).subspan(first)) {
    room -= length;
    if (room < 0 || members.size() == kMostMembers) break;
    Frame& frame =
        frames.emplace_back(frame_of_items(program, work, first + std::ssize(members), 1));
    frame.symbols[padding.length] = length;
    for (std::size_t i = 0; i < program.input_count; ++i) {
      if (padding.table_rows[i] >= 0) frame.tensors[i] = start_of(frame.tensors[i], length);
    }
    for (std::size_t i = 0; i < frame.outputs.size(); ++i) {
      if (padding.has_positions[i]) frame.outputs[i] = start_of(frame.outputs[i], length);
    }
    members.push_back({&work, &frame});
  }
  runner.run(members, /*fits=*/true);
  for (std::size_t i = 0; i < work.batch_outputs.size(); ++i) {
    for (std::int64_t item = 0; padding.has_positions[i] && item < std::ssize(members); ++item)
      clear_hidden(mask, first + item, work.batch_outputs[i]);
  }
  return std::ssize(members);
}

}  // namespace plait::core
