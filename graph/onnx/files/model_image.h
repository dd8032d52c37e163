#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string_view>

#include "base/file.h"

namespace plait::onnx {

/// A copy of an ONNX file for the parser, with holes that take no memory in place of the elements
/// of large tensors. Those are read later, straight to where they will stay.
class ModelImage {
 public:
  /// Of the first `size` bytes of `file`. Damage is left for the parser to report.
  ModelImage(const base::File& file, std::uint64_t size);

  std::string_view bytes() const { return {memory_.get(), size_}; }

  /// Whether the payload of a field is a hole.
  bool lacks(std::string_view payload) const { return holes_.contains(offset_of(payload)); }
  std::uint64_t offset_of(std::string_view part) const {
    return static_cast<std::uint64_t>(part.data() - memory_.get());
  }

 private:
  class Reader;

  std::shared_ptr<char> memory_;
  std::size_t size_;
  std::set<std::uint64_t> holes_;
};

}  // namespace plait::onnx
