#include "runtime/execute/packing.h"

#include <algorithm>
#include <cstring>

#include "base/fault.h"
#include "graph/ir/graph.h"

namespace plait::core {

Tensor view(const Tensor& whole, std::size_t offset, Shape shape) {
  const std::size_t bytes = ir::byte_count(static_cast<ir::DType>(whole.type()), shape);
  return Tensor::wrap(whole.type(), std::move(shape),
                      static_cast<const std::byte*>(whole.data()) + offset, bytes,
                      std::make_shared<Tensor>(whole));
}

Tensor uninitialised(DataType type, Shape shape, base::Use use) {
  const std::size_t bytes = ir::byte_count(static_cast<ir::DType>(type), shape);
  const std::shared_ptr<std::byte> memory = base::allocate(bytes, use);
  return Tensor::wrap(type, std::move(shape), memory.get(), bytes, memory);
}

Tensor duplicate(const Tensor& tensor) {
  Tensor copy = uninitialised(tensor.type(), tensor.shape(), base::Use::weights);
  if (tensor.size() > 0) std::memcpy(copy.data(), tensor.data(), tensor.byte_size());
  return copy;
}

void pack(const std::string& name, const Tensor& value, DataType type, std::span<Tensor> parts) {
  const std::span<const Tensor> items =
      value.kind() == Tensor::Kind::dense ? std::span(&value, 1) : value.items();
  std::vector<std::int64_t> rows;
  std::int64_t total = 0;
  for (const Tensor& item : items) {
    if (std::ssize(item.shape()) > ir::kMaxRank) {
      base::fail(base::Code::invalid_argument, "input '", name, "' has ", item.shape().size(),
                 " axes, and the limit is ", ir::kMaxRank);
    }
    rows.push_back(std::ssize(item.shape()));
    rows.insert(rows.end(), item.shape().begin(), item.shape().end());
    rows.insert(rows.end(), ir::kMaxRank - item.shape().size(), 1);
    total += static_cast<std::int64_t>(item.size());
  }
  parts[0] = Tensor::copy(std::array{value.kind() != Tensor::Kind::none}, {});
  parts[1] = Tensor::copy(rows, {std::ssize(items), ir::kPackedRow});
  if (items.size() == 1) {
    parts[2] = view(items[0], 0, {total});
    return;
  }
  parts[2] = uninitialised(type, {total}, base::Use::uncounted);
  auto* next = static_cast<std::byte*>(parts[2].data());
  for (const Tensor& item : items) {
    next = std::copy_n(static_cast<const std::byte*>(item.data()), item.byte_size(), next);
  }
}

Tensor unpack(bool is_sequence, std::span<const Tensor> parts) {
  if (*static_cast<const std::uint8_t*>(parts[0].data()) == 0) return Tensor::none();
  std::vector<Tensor> items;
  std::size_t offset = 0;
  for (auto rows = parts[1].values<std::int64_t>(); !rows.empty();
       rows = rows.subspan(ir::kPackedRow)) {
    items.push_back(view(parts[2], offset, {rows.begin() + 1, rows.begin() + 1 + rows[0]}));
    offset += items.back().byte_size();
  }
  return is_sequence ? Tensor::sequence(parts[2].type(), std::move(items)) : items.at(0);
}

}  // namespace plait::core
