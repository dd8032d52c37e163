// Turns an exported decoder into the graph of one step of one sequence.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "graph/onnx/import.h"
#include "plait/model.h"

namespace plait::generate {

/// The keys or the values of one layer.
struct CachePart {
  /// Of its input, [1, past, heads, head size], and of its output, which has the new tokens too.
  std::string past;
  std::string present;
  ir::DType dtype = ir::DType::f32;
  std::int64_t heads = 0;
  std::int64_t head_size = 0;

  std::size_t token_bytes() const {
    return static_cast<std::size_t>(heads * head_size) * ir::size_of(dtype);
  }
};

/// The inputs are `input_ids`, i64 [1, tokens], and the parts' pasts. The outputs are the last
/// token's f32 logits, and the parts' presents. Time is a cache's outermost axis, so a present
/// starts with the bytes of its past, and can be in the same memory.
onnx::Import import_decoder(const std::filesystem::path& path,
                            std::shared_ptr<const onnx::CustomOperators> custom);

/// Of such a graph, once it is compiled: one that comes from the cache is never imported.
std::vector<CachePart> cache_parts(const Model& decoder);

}  // namespace plait::generate
