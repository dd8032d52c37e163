#include "graph/passes/quantized_weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "graph/ir/quantized.h"

namespace plait::ir {
namespace {

using Integers = std::vector<std::int64_t>;

// Deeper sums could overflow i32, which a matmul of real numbers would not.
constexpr std::int64_t kDeepest = 1 << 15;

const Node* constant_dequantize(const Graph& graph, ValueId id) {
  const Node* node = graph.producer(id, Op::dequantize);
  const auto is_constant = [&](ValueId input) { return graph.is_constant(input); };
  return node != nullptr && std::ranges::all_of(node->inputs, is_constant) ? node : nullptr;
}

Shape with_rank(Shape shape, int rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

/// What makes the type's values unsigned when it is added to them.
std::uint8_t offset_of(DType dtype) { return static_cast<std::uint8_t>(-range_of(dtype).lowest); }

ValueId unsigned_values(Builder& b, ValueId id) {
  const ValueId offset = b.scalar(DType::f32, offset_of(b.dtype(id)));
  return b.add(Op::add, {b.cast(id, DType::f32), offset});
}

/// Packs `count` elements that lie `stride` apart into unsigned fields. `to` starts as zeros.
void pack_fields(const std::uint8_t* from, std::int64_t stride, std::int64_t count, int bits,
                 std::uint8_t offset, std::uint8_t* to) {
  const int mask = (1 << bits) - 1;
  for (std::int64_t i = 0, at = 0; i < count; ++i, at += bits) {
    to[at >> 3] |= ((from[i * stride] ^ offset) & mask) << (at & 7);
  }
}

const std::uint8_t* bytes_of(const Graph& graph, ValueId id) {
  return reinterpret_cast<const std::uint8_t*>(graph.values[id].data.get());
}

/// Whether it takes constant bytes to f32, with one scale and zero point for each filter.
bool dequantizes_filters(const Graph& graph, const Node& node) {
  const auto& [dtype, shape] = graph.type(node.inputs[0]);
  const auto is_per_filter = [&](ValueId id) {
    const Shape& own = graph.shape(id);
    return graph.is_constant(id) &&
           product(own) == with_rank(own, graph.type(node.output).rank())[0];
  };
  return graph.is_constant(node.inputs[0]) && (dtype == DType::i8 || dtype == DType::u8) &&
         graph.type(node.output).dtype == DType::f32 && shape.size() >= 2 && product(shape) != 0 &&
         is_per_filter(node.inputs[1]) && is_per_filter(node.inputs[2]);
}

/// A u8 constant of zeros, which `fill` then writes to.
template <class Fill>
ValueId byte_constant(Builder& b, const Integers& extents, const Fill& fill) {
  const std::size_t size = byte_count(DType::u8, extents);
  const auto data = base::allocate(size);
  std::memset(data.get(), 0, size);
  fill(reinterpret_cast<std::uint8_t*>(data.get()));
  return b.constant({DType::u8, {extents.begin(), extents.end()}}, data);
}

}  // namespace

std::optional<QuantizedMatrix> QuantizedMatrix::find(const Graph& graph, ValueId id) {
  const auto extents = constants_of(graph.shape(id));
  if (!extents || extents->size() != 2 || element_count(*extents) == 0) return std::nullopt;
  QuantizedMatrix m;
  m.size_k_ = (*extents)[0];
  m.columns_ = (*extents)[1];
  const auto step_back = [&](Op op) {
    const Node* node = graph.producer(id, op);
    if (node != nullptr) m.path_.push_back(std::exchange(id, node->inputs[0]));
    return node;
  };
  // As imported: a last block is padded and cut off again, and Gemm may transpose.
  if (const Node* node = step_back(Op::transpose))
    m.transposed_ = node->attrs.integers("perm")[0] == 1;
  const Node* cut = step_back(Op::slice);
  if (cut != nullptr &&
      (cut->attrs.dims("starts") != Shape{0, 0} || cut->attrs.dims("steps") != Shape{1, 1})) {
    return std::nullopt;
  }
  const Shape& padded = graph.shape(id);
  m.blocked_ = step_back(Op::reshape) != nullptr;
  const Node* node = constant_dequantize(graph, id);
  if (node == nullptr) return std::nullopt;
  m.path_.push_back(id);
  m.quants_ = node->inputs[0];
  m.scale_ = node->inputs[1];
  m.zero_ = node->inputs[2];
  m.dtype_ = graph.type(m.quants_).dtype;

  const Integers stored = graph.extents(m.quants_);
  const int rank = m.blocked_ ? 3 : 2;
  if (!is_integer(m.dtype_) || size_of(m.dtype_) != 1 || std::ssize(stored) != rank)
    return std::nullopt;
  const int within = rank - (m.transposed_ ? 1 : 2);
  m.block_size_ = stored[within];
  m.blocks_ = m.blocked_ ? stored[within - 1] : 1;
  const auto is_per_block = [&](ValueId p) { return with_rank(graph.shape(p), rank)[within] == 1; };
  const bool fits = stored[m.transposed_ ? 0 : rank - 1] == m.columns_ &&
                    padded[m.transposed_ ? 0 : 1] == m.columns_ && is_per_block(m.scale_) &&
                    is_per_block(m.zero_) &&
                    (m.blocks_ == 1 || m.block_size_ * bits_of(m.dtype_) % 32 == 0);
  return fits ? std::optional(m) : std::nullopt;
}

bool QuantizedMatrix::suits_integer_gemm() const {
  return bits_of(dtype_) == 8 && !blocked_ && block_size_ == size_k_ && size_k_ <= kDeepest;
}

ValueId QuantizedMatrix::per_block(Builder& b, ValueId parameter) const {
  Shape shape = b.shape(quants_);
  shape.end()[transposed_ ? -1 : -2] = 1;
  const ValueId all = b.broadcast(parameter, shape);
  if (transposed_) return b.reshape(all, {columns_, blocks_});
  return b.transpose(b.reshape(all, {blocks_, columns_}), {1, 0});
}

std::vector<ValueId> QuantizedMatrix::integer_operands(Rewriter& b) const {
  const ValueId scale = b.reshape(per_block(b, scale_), {columns_});
  const ValueId zero = b.reshape(per_block(b, zero_), {columns_});
  return {transposed_ ? b.transpose(quants_, {1, 0}) : quants_, scale, zero};
}

ValueId QuantizedMatrix::packed_fields(Rewriter& b) const {
  const int bits = bits_of(dtype_);
  const std::uint8_t offset = offset_of(dtype_);
  const std::int64_t block_bytes = (block_size_ * bits + 31) / 32 * 4;
  const std::int64_t length = blocks_ * block_size_;
  const std::uint8_t* from = bytes_of(b.graph(), quants_);
  return byte_constant(b, {columns_, blocks_, block_bytes}, [&](std::uint8_t* to) {
    // A few rows at a time, so that their cache lines serve the next columns too.
    const std::int64_t piece = transposed_ ? length : 32;
    const std::int64_t stride = transposed_ ? 1 : columns_;
    for (std::int64_t k = 0; k < length; k += piece) {
      for (std::int64_t n = 0; n < columns_; ++n) {
        pack_fields(from + k * stride + n * (transposed_ ? length : 1), stride,
                    std::min(piece, length - k), bits, offset,
                    to + n * blocks_ * block_bytes + k * bits / 8);
      }
    }
  });
}

ValueId QuantizedMatrix::weight_only_matmul(Rewriter& b, ValueId x) const {
  const ValueId fields = packed_fields(b);
  if (std::ranges::all_of(path_, [&](ValueId id) { return b.has_one_use(id); })) {
    b.release_constant(quants_);
  }
  const ValueId zero = b.cast(unsigned_values(b, zero_), DType::u8);
  return b.add(Op::packed_matmul,
               {x, fields, per_block(b, scale_), b.rank(zero) == 0 ? zero : per_block(b, zero)},
               {{"bits", bits_of(dtype_)}});
}

std::vector<ValueId> integer_filters(Builder& b, ValueId weights) {
  const Node* node = b.graph().producer(weights, Op::dequantize);
  if (node == nullptr || !dequantizes_filters(b.graph(), *node)) return {};
  const std::vector<ValueId> in = node->inputs;
  const Integers extents = b.graph().extents(in[0]);
  if (element_count(extents) / extents[0] > kDeepest) return {};
  const auto per_filter = [&](ValueId id) {
    return b.broadcast(b.reshape(id, {product(b.shape(id))}), {extents[0]});
  };
  return {in[0], per_filter(in[1]), per_filter(in[2])};
}

std::optional<ValueId> dequantize_filters(Builder& b, const Node& node) {
  const Graph& graph = b.graph();
  const std::vector<ValueId>& in = node.inputs;
  const Type type = b.type(node.output);
  const DType dtype = b.dtype(in[0]);
  if (!dequantizes_filters(graph, node)) return std::nullopt;
  const auto parameter = [&](ValueId id, std::int64_t filter) {
    const std::int64_t index = product(b.shape(id)) == 1 ? 0 : filter;
    return static_cast<float>(load_real(b.dtype(id), bytes_of(graph, id), index));
  };
  const Integers extents = graph.extents(in[0]);
  const std::int64_t size = element_count(extents) / extents[0];
  const std::uint8_t offset = offset_of(dtype);
  const auto data = base::allocate(byte_count(DType::f32, extents));
  for (std::int64_t filter = 0; filter < extents[0]; ++filter) {
    const std::uint8_t* from = bytes_of(graph, in[0]) + filter * size;
    float* to = reinterpret_cast<float*>(data.get()) + filter * size;
    const float scale = parameter(in[1], filter);
    const float zero = parameter(in[2], filter) + static_cast<float>(offset);
    for (std::int64_t i = 0; i < size; ++i)
      to[i] = (static_cast<float>(from[i] ^ offset) - zero) * scale;
  }
  return b.constant(type, data);
}

std::optional<ValueId> gather_quantized_rows(Rewriter& b, const Node& gather) {
  const ValueId table = gather.inputs[0];
  const Node* view = b.graph().producer(table, Op::reshape);
  const Node* node = constant_dequantize(b.graph(), view != nullptr ? view->inputs[0] : table);
  if (node == nullptr || gather.attrs.integer("axis") != 0) return std::nullopt;
  const std::vector<ValueId> in = node->inputs;
  const Shape shape = b.shape(in[0]);
  const int rank = b.rank(in[0]);
  if (rank < 2 || shape[0] != b.shape(table)[0]) return std::nullopt;

  const auto rows_of = [&](ValueId id) {
    return b.add(Op::gather, {id, gather.inputs[1]}, gather.attrs);
  };
  const auto parameter = [&](ValueId id) {
    const Shape own = with_rank(b.shape(id), rank);
    return own[0] == 1 ? b.reshape(id, {own.begin() + 1, own.end()}) : rows_of(id);
  };
  const DType dtype = b.dtype(in[0]);
  const int bits = bits_of(dtype);
  Integers extents = b.graph().extents(in[0]);
  ValueId quants = 0;
  ValueId zero = in[2];
  if (is_integer(dtype) && bits < 8 && extents.back() * bits % 8 == 0) {
    const std::int64_t count = element_count(extents);
    const std::uint8_t* from = bytes_of(b.graph(), in[0]);
    extents.back() = extents.back() * bits / 8;
    const ValueId packed = byte_constant(b, extents, [&](std::uint8_t* to) {
      pack_fields(from, 1, count, bits, offset_of(dtype), to);
    });
    quants = unpack_fields(b, rows_of(packed), bits);
    zero = b.cast(parameter(b.cast(unsigned_values(b, zero), DType::u8)), DType::f32);
  } else {
    quants = rows_of(in[0]);
    zero = parameter(zero);
  }
  return b.reshape(b.add(Op::dequantize, {quants, parameter(in[1]), zero}), b.shape(gather.output));
}

}  // namespace plait::ir
