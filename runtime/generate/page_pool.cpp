#include "runtime/generate/page_pool.h"

#include <algorithm>
#include <cstring>

namespace plait::generate {
namespace {

std::byte* address_of(PlaitBuffer buffer) {
  return static_cast<std::byte*>(buffer.handle) + buffer.offset;
}

}  // namespace

std::size_t PagePool::bytes_of(std::size_t part, std::int64_t rows) const {
  return layout_.parts()[part].token_bytes() * static_cast<std::size_t>(rows);
}

PlaitBuffer PagePool::at(std::size_t part, std::int64_t row) const {
  PlaitBuffer buffer = layout_.device()
                           ? parts_[part].on_device->get()
                           : PlaitBuffer{parts_[part].on_host.data(), 0, PLAIT_MEMORY_HOST};
  buffer.offset += bytes_of(part, row);
  return buffer;
}

void PagePool::move_bytes(PlaitBuffer to, PlaitBuffer from, std::size_t bytes) const {
  if (!layout_.device()) {
    std::memcpy(address_of(to), address_of(from), bytes);
    return;
  }
  constexpr std::size_t kMostAtOnce = std::size_t{8} << 20;
  std::vector<std::byte> between(std::min(bytes, kMostAtOnce));
  const PlaitBuffer on_host{between.data(), 0, PLAIT_MEMORY_HOST};
  while (bytes > 0) {
    const std::size_t count = std::min(bytes, kMostAtOnce);
    layout_.device()->copy(on_host, from, count);
    layout_.device()->copy(to, on_host, count);
    from.offset += count;
    to.offset += count;
    bytes -= count;
  }
}

std::size_t PagePool::device_bytes() const {
  std::size_t bytes = 0;
  for (const Part& part : parts_) bytes += part.device_bytes;
  return bytes;
}

void PagePool::grow(std::int64_t capacity) {
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const std::size_t bytes = bytes_of(i, capacity * kPageTokens);
    if (!layout_.device()) {
      parts_[i].on_host.grow(bytes);
      continue;
    }
    if (parts_[i].device_bytes >= bytes) continue;
    auto larger = std::make_unique<const core::DeviceBuffer>(layout_.device(), bytes);
    if (capacity_ > 0) move_bytes(larger->get(), at(i, 0), bytes_of(i, capacity_ * kPageTokens));
    parts_[i].on_device = std::move(larger);
    parts_[i].device_bytes = bytes;
  }
  capacity_ = capacity;
}

void PagePool::clear() {
  for (Part& part : parts_) {
    part.on_host.clear();
    part.on_device.reset();
    part.device_bytes = 0;
  }
  capacity_ = 0;
}

void PagePool::discard(PageId page) {
  for (std::size_t i = 0; i < parts_.size() && !layout_.device(); ++i)
    parts_[i].on_host.discard(bytes_of(i, page * kPageTokens), bytes_of(i, kPageTokens));
}

void PagePool::copy(PageId to, PageId from, std::int64_t tokens) {
  for (std::size_t i = 0; i < parts_.size(); ++i)
    move_bytes(at(i, to * kPageTokens), at(i, from * kPageTokens), bytes_of(i, tokens));
}

Tensor PagePool::rows(std::size_t part, std::int64_t first, std::int64_t count) const {
  const CachePart& of = layout_.parts()[part];
  const auto type = static_cast<DataType>(of.dtype);
  const std::byte* start = address_of(at(part, first));
  const std::size_t bytes = bytes_of(part, count);
  return layout_.device()
             ? Tensor::wrap_device(layout_.device()->name(), type, of.shape(count), start, bytes)
             : Tensor::wrap(type, of.shape(count), start, bytes);
}

Tensor PagePool::gather(std::size_t part, std::span<const std::int32_t> rows) const {
  const CachePart& of = layout_.parts()[part];
  Tensor copy(static_cast<DataType>(of.dtype), of.shape(std::ssize(rows)));
  auto* to = static_cast<std::byte*>(copy.data());
  for (const std::int32_t row : rows)
    to = std::copy_n(address_of(at(part, row)), of.token_bytes(), to);
  return copy;
}

}  // namespace plait::generate
