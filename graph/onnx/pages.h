#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace plait::onnx {

enum class PageSize : std::uint8_t { small, huge };

/// Zeros that take memory only once they are written to. Unlike the heap's, it returns to the
/// system when it is dropped. Huge pages are far quicker to fill, and are used where whole ones
/// fit.
std::shared_ptr<std::byte> zero_pages(std::size_t bytes, PageSize size);

}  // namespace plait::onnx
