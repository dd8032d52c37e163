#include "graph/onnx/tensors.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "graph/ir/fault.h"
#include "graph/onnx/wire.h"

namespace plait::onnx {
namespace {

using ir::Code;
using ir::DType;

constexpr auto kMissingTypes = std::to_array<std::pair<std::int64_t, std::string_view>>({

    {14, "complex64"},
    {15, "complex128"},
});

/// Copies in pieces and gives each back, so that a large tensor is never resident twice.
void copy_out(std::string_view from, const MappedFile* file, std::byte* to) {
  constexpr std::size_t kPiece = std::size_t{1} << 21;
  for (std::size_t done = 0; done < from.size(); done += kPiece) {
    const std::string_view piece = from.substr(done, kPiece);
    std::memcpy(to + done, piece.data(), piece.size());
    if (file != nullptr) file->release(piece);
  }
}

ir::Bytes copy_of(std::string_view bytes, const MappedFile* file) {
  auto data = ir::allocate(bytes.size());
  copy_out(bytes, file, data.get());
  return data;
}

std::size_t checked_size(DType dtype, const Integers& dims) {
  try {
    return ir::byte_count(dtype, dims);
  } catch (const ir::Fault&) {
    ir::fail(Code::invalid_model, "its shape ", dims, " has a negative size or overflows");
  }
}

/// The bytes that the elements take in a file, where those of under 8 bits are packed.
std::size_t stored_size(DType dtype, const Integers& dims) {
  const std::size_t size = checked_size(dtype, dims);
  return ir::bits_of(dtype) < 8 ? (size * ir::bits_of(dtype) + 7) / 8 : size;
}

/// Gives each of `count` packed elements a byte of its own.
ir::Bytes unpack(std::string_view packed, DType dtype, std::size_t count, const MappedFile* file) {
  auto data = ir::allocate(count);
  const auto* from = reinterpret_cast<const std::uint8_t*>(packed.data());
  auto* to = reinterpret_cast<std::uint8_t*>(data.get());
  const std::size_t bits = ir::bits_of(dtype);
  std::size_t done = 0;
  for (; bits == 4 && done + 2 <= count; done += 2) {
    to[done] = from[done / 2] & 15;
    to[done + 1] = from[done / 2] >> 4;
  }
  for (; done < count; ++done) {
    const std::size_t first = done * bits;
    const unsigned window = from[first / 8] | from[(first + bits - 1) / 8] << 8;
    to[done] = window >> first % 8 & ((1U << bits) - 1);
  }
  if (file != nullptr) file->release(packed);
  return data;
}

void expect_size(const TensorMessage& tensor, DType dtype, std::size_t found, std::size_t needed) {
  if (found != needed) {
    ir::fail(Code::invalid_model, "it has ", found, " bytes of data, but ", dtype, tensor.dims,
             " needs ", needed);
  }
}

/// The field of TensorProto that lists the elements of a type.
struct List {
  std::uint64_t number;
  WireType element;
};

List list_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return {4, WireType::fixed32};
    case DType::f64: return {10, WireType::fixed64};
    case DType::i64: return {7, WireType::varint};
    case DType::u32:
    case DType::u64: return {11, WireType::varint};
    default: return {5, WireType::varint};
  }
}

/// Returns how many bytes the listed elements take, and writes them unless `to` is null.
std::size_t read_list(const TensorMessage& tensor, DType dtype, const MappedFile* file,
                      std::byte* to) {
  const List list = list_of(dtype);
  const std::size_t size = ir::size_of(dtype);
  std::size_t done = 0;
  for (std::string_view rest = tensor.encoded; const auto field = take_field(rest);) {
    if (field->number() != list.number) continue;
    std::string_view elements = field->elements(list.element);
    if (list.element != WireType::varint) {
      if (to != nullptr) copy_out(elements, file, to + done);
      done += elements.size();
      continue;
    }
    // The low bytes are the element, also for the 16-bit floating-point types.
    for (; !elements.empty(); done += size) {
      const std::int64_t bits = take_varint(elements);
      if (to != nullptr) std::memcpy(to + done, &bits, size);
    }
  }
  return done;
}

Names listed_strings(const TensorMessage& tensor) {
  Names texts;
  for (std::string_view rest = tensor.encoded; const auto field = take_field(rest);) {
    if (field->number() == 6) texts.push_back(field->bytes());
  }
  if (std::ssize(texts) != ir::element_count(tensor.dims)) {
    ir::fail(Code::invalid_model, "it has ", texts.size(), " strings for the shape ", tensor.dims);
  }
  return texts;
}

}  // namespace

DType element_type(std::int64_t number) {
  if (const auto dtype = ir::dtype_numbered(number)) return *dtype;
  for (const auto& [missing, name] : kMissingTypes) {
    if (missing == number) ir::fail(Code::unsupported, "element type ", name, " is not supported");
  }
  ir::fail(Code::invalid_model, "there is no element type numbered ", number);
}

ir::Bytes TensorLoader::encode(const Names& texts) {
  auto data = ir::allocate(texts.size() * sizeof(std::int64_t));
  for (std::int64_t i = 0; i < std::ssize(texts); ++i) {
    ir::store_integer(DType::string, data.get(), i, strings_.add(texts[i]));
  }
  return data;
}

ir::Bytes TensorLoader::elements(const TensorMessage& tensor, DType dtype) {
  const std::size_t size = checked_size(dtype, tensor.dims);
  if (dtype == DType::string) return encode(listed_strings(tensor));
  const std::size_t stored = stored_size(dtype, tensor.dims);
  const int bits = ir::bits_of(dtype);
  if (tensor.is_external) {
    if (!external_) ir::fail(Code::unsupported, "external data needs the model to be in a file");
    const auto [file, bytes] = external_->find(tensor, stored);
    if (bits < 8) return unpack(bytes, dtype, size, file.get());
    const bool aligned = reinterpret_cast<std::uintptr_t>(bytes.data()) % ir::size_of(dtype) == 0;
    if (!aligned || bytes.empty()) return copy_of(bytes, file.get());
    return {file, reinterpret_cast<const std::byte*>(bytes.data())};
  }
  if (tensor.raw_data) {
    expect_size(tensor, dtype, tensor.raw_data->size(), stored);
    return bits < 8 ? unpack(*tensor.raw_data, dtype, size, file_)
                    : copy_of(*tensor.raw_data, file_);
  }
  // Counting first means that a false shape allocates nothing. A list does not pack 6-bit elements.
  const std::size_t listed = bits == 6 ? size : stored;
  expect_size(tensor, dtype, read_list(tensor, dtype, file_, nullptr), listed);
  auto data = ir::allocate(listed);
  read_list(tensor, dtype, file_, data.get());
  if (bits > 4) return data;
  return unpack({reinterpret_cast<const char*>(data.get()), listed}, dtype, size, nullptr);
}

ir::Value TensorLoader::load(const TensorMessage& tensor) {
  try {
    const DType dtype = element_type(tensor.data_type);
    return {{dtype, {tensor.dims.begin(), tensor.dims.end()}}, elements(tensor, dtype)};
  } catch (const ir::Fault& fault) {
    const std::string which =
        tensor.name.empty() ? "a tensor" : ir::str("tensor '", tensor.name, "'");
    ir::fail(fault.code(), which, ": ", fault.what());
  }
}

}  // namespace plait::onnx
