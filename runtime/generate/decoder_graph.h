// Turns an exported decoder into the graph of one step of one sequence.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/fault.h"
#include "graph/onnx/import.h"
#include "plait/model.h"

namespace plait::generate {

/// The keys or the values of one layer's self-attention.
struct CachePart {
  /// Of its input, which has a row for each token of all pages, and of its output, which has the
  /// new tokens' rows.
  std::string past;
  std::string present;
  ir::DType dtype = ir::DType::f32;
  std::int64_t heads = 0;
  std::int64_t head_size = 0;

  Shape shape(std::int64_t rows) const { return {1, rows, heads, head_size}; }
  std::size_t token_bytes() const {
    return static_cast<std::size_t>(heads * head_size) * ir::size_of(dtype);
  }
};

/// The input that says which row of the parts holds each token of the past: i32 [past].
inline constexpr const char* kSlots = "slots";
/// What an exported decoder calls its inputs for the cache, and for the encoder's output.
inline constexpr std::string_view kPast = "past_key_values.";
inline constexpr std::string_view kEncoded = "encoder_hidden_states";

/// The name of the output from which a decoder's next step gets an input of the cache.
std::string present_of(const std::string& past);
/// Whether an input is the encoder's output, or cross-attention's keys or values.
bool comes_from_encoder(std::string_view input);

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  base::fail(base::Code::unsupported, "cannot generate with this model: ", parts...);
}

/// The value of the tensor of that name. Refuses a model that has none.
ir::ValueId port_named(const std::vector<ir::Port>& ports, std::string_view name);

/// The inputs are `input_ids`, i64 [1, tokens], the slots, the parts' pasts, and any that come from
/// an encoder. The outputs are the last token's f32 logits, and the parts' presents. An f32 cache
/// is kept in the type `rounded`.
onnx::Import import_decoder(const std::filesystem::path& path,
                            std::shared_ptr<const onnx::CustomOperators> custom, ir::DType rounded);

/// Of such a graph, once it is compiled: one that comes from the cache is never imported.
std::vector<CachePart> cache_parts(const Model& decoder);

}  // namespace plait::generate
