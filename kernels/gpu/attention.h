// Attention in one pass over the keys, with no scores in global memory.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/gpu/layout.h"

namespace plait::gpu::kernels {

struct AttentionForm {
  enum class Method : std::uint8_t {
    /// A group takes a tile of queries.
    tiles,
    /// The same on CUDA's tensor cores, for which the weights are rounded to `dtype`.
    tensor_cores,
    /// A group takes one query and a span of keys, so that a step of generation fills a GPU.
    spans,
    /// Joins the results of several spans.
    join,
  };

  Method method;
  /// f32 or a 16-bit type.
  ir::DType dtype;
  int batch_rank = 0;
  /// The keys' width and the values', if they are known.
  std::int64_t head_size = 0;
  std::int64_t width = 0;
  /// For a paged cache: the type of its keys and values, which is `dtype` or a 16-bit one.
  std::optional<ir::DType> paged;
};

/// The elements of a row of q, k, v and y are adjacent.
struct Attention {
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t head_size = 0;
  std::int64_t width = 0;
  /// With the strides of q, k, v, the bias and y.
  Layout heads;
  /// Their strides from row to row.
  Sizes rows;
  std::int64_t bias_step = 0;
  bool has_bias = false;
  bool zero_nan = false;
  bool selects = false;
  float scale = 1;
  /// How many of the keys are in the pools, and the rows of those. There is one, if any key is.
  std::int64_t past = 0;
  std::int64_t pool_rows = 0;
};

/// Whatever its method.
bool suits_tensor_cores(const AttentionForm& form);
/// Whether to use `spans`.
bool has_few_queries(const Attention& attention);
/// The room for what `spans` leaves to `join`; 0 if one span finishes the work.
std::int64_t partial_bytes(const Attention& attention);

/// Its buffers are q, k, v, the bias, y and that room. With pages, k and v are the rows that are
/// added, and the two pools, the slots and a `FaultRecord` follow, as in indexing.h.
Source attention_source(const AttentionForm& form);
Grid attention_grid(const AttentionForm& form, const Attention& attention);

}  // namespace plait::gpu::kernels
