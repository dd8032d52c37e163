#include "graph/onnx/tensors.h"

#include <sys/mman.h>

#include <array>
#include <cstring>

#include "base/fault.h"
#include "graph/onnx/files/external_data.h"
#include "graph/onnx/proto/tensor_search.h"
#include "graph/onnx/proto/wire.h"

namespace plait::onnx {
namespace {

using base::Code;
using ir::DType;

constexpr auto kMissingTypes = std::to_array<std::pair<std::int64_t, std::string_view>>({

    {14, "complex64"},
    {15, "complex128"},
});

/// Where the payload of a field is, if the parser's copy of the file lacks it.
std::optional<Extent> left_in_file(std::string_view payload, const ModelFiles* files) {
  if (files == nullptr || !files->image()->lacks(payload)) return std::nullopt;
  return files->model().part(files->image()->offset_of(payload), payload.size());
}

void copy_out(std::string_view payload, const ModelFiles* files, std::byte* to) {
  if (const auto extent = left_in_file(payload, files)) {
    extent->file->read(extent->offset, {to, payload.size()});
  } else if (!payload.empty()) {
    std::memcpy(to, payload.data(), payload.size());
  }
}

ir::Bytes load_raw(std::string_view payload, const ModelFiles* files, std::size_t alignment) {
  if (const auto extent = left_in_file(payload, files)) return extent->load(alignment);
  auto data = base::allocate(payload.size());
  copy_out(payload, nullptr, data.get());
  return data;
}

std::size_t checked_size(DType dtype, const Integers& dims) {
  try {
    return ir::byte_count(dtype, dims);
  } catch (const base::Fault&) {
    base::fail(Code::invalid_model, "its shape ", dims, " has a negative size or overflows");
  }
}

/// The bytes that the elements take in a file, where those of under 8 bits are packed.
std::size_t stored_size(DType dtype, const Integers& dims) {
  const std::size_t size = checked_size(dtype, dims);
  return ir::bits_of(dtype) < 8 ? (size * ir::bits_of(dtype) + 7) / 8 : size;
}

/// Gives each of `count` packed elements a byte of its own.
ir::Bytes unpack(const ir::Bytes& packed, DType dtype, std::size_t count) {
  auto data = base::allocate(count);
  const auto* from = reinterpret_cast<const std::uint8_t*>(packed.get());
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
  return data;
}

void expect_size(const TensorMessage& tensor, DType dtype, std::size_t found, std::size_t needed) {
  if (found != needed) {
    base::fail(Code::invalid_model, "it has ", found, " bytes of data, but ", dtype, tensor.dims,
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
std::size_t read_list(const TensorMessage& tensor, DType dtype, const ModelFiles* files,
                      std::byte* to) {
  const List list = list_of(dtype);
  const std::size_t size = ir::size_of(dtype);
  std::size_t done = 0;
  for (std::string_view rest = tensor.encoded; const auto field = take_field(rest);) {
    if (field->number() != list.number) continue;
    std::string_view elements = field->elements(list.element);
    if (list.element != WireType::varint) {
      if (to != nullptr) copy_out(elements, files, to + done);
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
  if (std::ssize(texts) != base::element_count(tensor.dims)) {
    base::fail(Code::invalid_model, "it has ", texts.size(), " strings for the shape ",
               tensor.dims);
  }
  return texts;
}

ir::Bytes read_elements(const TensorMessage& tensor, DType dtype, ModelFiles* files) {
  const std::size_t size = checked_size(dtype, tensor.dims);
  const std::size_t stored = stored_size(dtype, tensor.dims);
  const int bits = ir::bits_of(dtype);
  const auto unpacked = [&](const ir::Bytes& data) {
    return bits < 8 ? unpack(data, dtype, size) : data;
  };
  if (tensor.is_external) {
    if (files == nullptr)
      base::fail(Code::unsupported, "external data needs the model to be in a file");
    return unpacked(load_external(*files, tensor, stored, ir::size_of(dtype)));
  }
  if (tensor.raw_data) {
    expect_size(tensor, dtype, tensor.raw_data->size(), stored);
    return unpacked(load_raw(*tensor.raw_data, files, ir::size_of(dtype)));
  }
  // Counting first means that a false shape allocates nothing. A list does not pack 6-bit elements.
  const std::size_t listed = bits == 6 ? size : stored;
  expect_size(tensor, dtype, read_list(tensor, dtype, files, nullptr), listed);
  auto data = base::allocate(listed);
  read_list(tensor, dtype, files, data.get());
  return bits == 6 ? data : unpacked(data);
}

/// Whether no shape can depend on its elements.
bool is_weight(DType dtype, const Integers& dims) {
  constexpr std::int64_t kMostSizes = 1 << 16;
  return dtype != DType::i64 && dtype != DType::i32 && base::element_count(dims) > kMostSizes;
}

/// They take no memory.
ir::Bytes untouched_zeros(std::size_t bytes) {
  void* const memory = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<const std::byte*>(memory),
          [memory, bytes](const std::byte*) { ::munmap(memory, bytes); }};
}

}  // namespace

DType element_type(std::int64_t number) {
  if (const auto dtype = ir::dtype_numbered(number)) return *dtype;
  for (const auto& [missing, name] : kMissingTypes) {
    if (missing == number)
      base::fail(Code::unsupported, "element type ", name, " is not supported");
  }
  base::fail(Code::invalid_model, "there is no element type numbered ", number);
}

ir::Bytes TensorLoader::encode(const Names& texts) {
  auto data = base::allocate(texts.size() * sizeof(std::int64_t));
  for (std::int64_t i = 0; i < std::ssize(texts); ++i) {
    ir::store_integer(DType::string, data.get(), i, strings_.add(texts[i]));
  }
  return data;
}

const LoadedTensors::mapped_type& TensorLoader::find_or_read(const TensorMessage& tensor) {
  const char* const key = tensor.encoded.data();
  if (const auto found = loaded_.find(key); found != loaded_.end()) return found->second;
  try {
    return loaded_[key] = read_elements(tensor, element_type(tensor.data_type), files_);
  } catch (const base::Fault& fault) {
    if (fault.code() == Code::out_of_memory) throw;
    return loaded_[key] = std::current_exception();
  }
}

void TensorLoader::load_all(const ModelMessage& model) {
  for_each_tensor(model, [&](const TensorMessage& tensor) {
    if (ir::dtype_numbered(tensor.data_type) != DType::string) find_or_read(tensor);
  });
}

ir::Value TensorLoader::load(const TensorMessage& tensor) {
  try {
    const ir::Type type{element_type(tensor.data_type), {tensor.dims.begin(), tensor.dims.end()}};
    checked_size(type.dtype, tensor.dims);
    if (type.dtype == DType::string) return {type, encode(listed_strings(tensor))};
    if (skips_weights_ && is_weight(type.dtype, tensor.dims))
      return {type, untouched_zeros(ir::byte_count(type.dtype, tensor.dims))};
    const auto& elements = find_or_read(tensor);
    if (const auto* error = std::get_if<std::exception_ptr>(&elements))
      std::rethrow_exception(*error);
    return {type, std::get<ir::Bytes>(elements)};
  } catch (const base::Fault& fault) {
    const std::string which =
        tensor.name.empty() ? "a tensor" : base::str("tensor '", tensor.name, "'");
    base::fail(fault.code(), which, ": ", fault.what());
  }
}

ir::Value TensorLoader::load(const SparseMessage& sparse) {
  const ir::Value values = load(sparse.values);
  const ir::Value indices = load(sparse.indices);
  const std::int64_t count = base::element_count(sparse.values.dims);
  // An index is a position in the flattened tensor, or one on each axis.
  const Integers limits =
      sparse.indices.dims.size() == 2 ? sparse.dims : Integers{base::element_count(sparse.dims)};
  const std::size_t size = ir::size_of(values.type.dtype);
  const std::size_t bytes = checked_size(values.type.dtype, sparse.dims);
  if (!ir::is_integer(indices.type.dtype) ||
      base::element_count(sparse.indices.dims) != count * std::ssize(limits)) {
    base::fail(Code::invalid_model, "the indices of sparse tensor '", sparse.values.name,
               "' do not fit its values");
  }
  const auto dense = base::allocate(bytes);
  std::memset(dense.get(), 0, bytes);
  for (std::int64_t i = 0, next = 0; i < count; ++i) {
    std::int64_t position = 0;
    for (const std::int64_t limit : limits) {
      const std::int64_t index = ir::load_integer(indices.type.dtype, indices.data.get(), next++);
      if (index < 0 || index >= limit) {
        base::fail(Code::invalid_model, "sparse tensor '", sparse.values.name, "' has the index ",
                   index, ", which is outside its shape ", sparse.dims);
      }
      position = position * limit + index;
    }
    std::memcpy(dense.get() + position * size, values.data.get() + i * size, size);
  }
  return {{values.type.dtype, {sparse.dims.begin(), sparse.dims.end()}}, dense};
}

}  // namespace plait::onnx
