#include "runtime/server/protocol/inference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/memory.h"
#include "graph/ir/dtype.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

constexpr std::array<Datatype, 14> kDatatypes{{
    {DataType::boolean, "BOOL", "TYPE_BOOL"},
    {DataType::u8, "UINT8", "TYPE_UINT8"},
    {DataType::u16, "UINT16", "TYPE_UINT16"},
    {DataType::u32, "UINT32", "TYPE_UINT32"},
    {DataType::u64, "UINT64", "TYPE_UINT64"},
    {DataType::i8, "INT8", "TYPE_INT8"},
    {DataType::i16, "INT16", "TYPE_INT16"},
    {DataType::i32, "INT32", "TYPE_INT32"},
    {DataType::i64, "INT64", "TYPE_INT64"},
    {DataType::f16, "FP16", "TYPE_FP16"},
    {DataType::f32, "FP32", "TYPE_FP32"},
    {DataType::f64, "FP64", "TYPE_FP64"},
    {DataType::string, "BYTES", "TYPE_STRING"},
    {DataType::bf16, "BF16", "TYPE_BF16"},
}};

ir::DType dtype_of(const Datatype& datatype) { return static_cast<ir::DType>(datatype.type); }

/// The memory that an element takes.
std::size_t size_of(const Datatype& datatype) {
  return datatype.type == DataType::string ? sizeof(std::string) : ir::size_of(dtype_of(datatype));
}

}  // namespace

const Datatype* find_datatype(DataType type) {
  const auto found = std::ranges::find(kDatatypes, type, &Datatype::type);
  return found == kDatatypes.end() ? nullptr : &*found;
}

const Datatype& datatype_of(DataType type) {
  if (const Datatype* datatype = find_datatype(type)) return *datatype;
  fail(Status::unsupported, "the protocol has no datatype for ", to_string(type));
}

void check_parameter(std::string_view name, bool is_zero) {
  const auto refuse = [&](std::string_view what) {
    fail(Status::unsupported, what, " is not supported, but the request has the parameter ",
         quote(name));
  };
  if (name.starts_with("shared_memory_")) refuse("shared memory");
  if (name == "sequence_id" && !is_zero) refuse("sequence batching");
}

void check_tensor_count(std::size_t count) {
  constexpr std::size_t kMost = 4096;
  if (count > kMost) fail(Status::too_large, "the request has over ", kMost, " inputs or outputs");
}

InputBuilder::InputBuilder(std::string_view name, std::string_view datatype, Shape shape,
                           std::size_t& room)
    : name_(name), shape_(std::move(shape)) {
  const auto found = std::ranges::find(kDatatypes, datatype, &Datatype::name);
  if (found == kDatatypes.end()) {
    std::vector<std::string_view> names;
    for (const Datatype& known : kDatatypes) names.push_back(known.name);
    reject("has the datatype ", quote(datatype), ", which is not one of ", names);
  }
  datatype_ = &*found;
  if (shape_.size() > kMostAxes) reject("has over ", kMostAxes, " axes");
  if (std::ranges::any_of(shape_, [](std::int64_t extent) { return extent < 0; })) {
    reject("has a negative size in its shape ", shape_);
  }
  // The other axes of an empty tensor count too: they size what the model computes from it.
  std::size_t bytes = size_of(*datatype_);
  bool overflows = false;
  for (const std::int64_t extent : shape_) {
    overflows |= __builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes);
    count_ *= static_cast<std::size_t>(extent);
  }
  if (overflows || bytes > room) {
    fail(Status::too_large, label(), "has the shape ", shape_, ", but the request has room for ",
         room, " more bytes (see --max-request-size)");
  }
  room -= bytes;
}

std::string InputBuilder::label() const { return "input " + quote(name_) + ' '; }

void* InputBuilder::next_place() {
  if (datatype_->type == DataType::string) reject("is BYTES, but its data are not strings");
  if (added_ == count_) reject("has more elements than the ", count_, " of its shape ", shape_);
  const std::size_t size = size_of(*datatype_);
  if (!elements_) elements_ = base::allocate(count_ * size, base::Use::uncounted);
  return elements_.get() + added_++ * size;
}

void InputBuilder::add(std::int64_t value) {
  const ir::DType dtype = dtype_of(*datatype_);
  if (ir::is_float(dtype)) return add(static_cast<double>(value));
  void* place = next_place();
  ir::store_integer(dtype, place, 0, value);
  if (ir::load_integer(dtype, place, 0) != value || (value < 0 && dtype == ir::DType::u64)) {
    reject("is ", datatype_->name, ", which cannot hold ", value);
  }
}

void InputBuilder::add(std::uint64_t value) {
  if (std::in_range<std::int64_t>(value)) return add(static_cast<std::int64_t>(value));
  if (datatype_->type != DataType::u64) return add(static_cast<double>(value));
  std::memcpy(next_place(), &value, sizeof value);
}

void InputBuilder::add(double value) {
  const ir::DType dtype = dtype_of(*datatype_);
  if (ir::is_float(dtype)) {
    void* place = next_place();
    ir::store_real(dtype, place, 0, value);
    // Every type holds what f16 does.
    if (std::abs(value) <= 65504 || !std::isfinite(value)) return;
    if (std::isfinite(ir::load_real(dtype, place, 0))) return;
  } else if (value == std::trunc(value) && std::abs(value) <= 0x1p53) {
    return add(static_cast<std::int64_t>(value));
  }
  reject("is ", datatype_->name, ", which cannot hold ", value);
}

void InputBuilder::add(std::string_view text) {
  if (datatype_->type != DataType::string) reject("is ", datatype_->name, ", but holds a string");
  if (added_++ == count_) reject("has more elements than the ", count_, " of its shape ", shape_);
  texts_.emplace_back(text);
}

NamedTensor InputBuilder::finish() {
  if (added_ != count_) {
    reject("has ", added_, " elements, but its shape ", shape_, " needs ", count_);
  }
  if (datatype_->type == DataType::string) {
    return {name_, Tensor::strings(std::move(texts_), shape_)};
  }
  if (!elements_) elements_ = base::allocate(0, base::Use::uncounted);
  return {name_, Tensor::wrap(datatype_->type, shape_, elements_.get(),
                              count_ * size_of(*datatype_), elements_)};
}

NamedTensor InputBuilder::from_binary(std::string_view bytes) {
  if (datatype_->type == DataType::string) {
    for (std::uint32_t size = 0; !bytes.empty(); bytes.remove_prefix(sizeof size + size)) {
      if (bytes.size() >= sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
      if (bytes.size() < sizeof size + size) reject("ends within its element ", added_);
      add(bytes.substr(sizeof size, size));
    }
    return finish();
  }
  const std::size_t needed = count_ * size_of(*datatype_);
  if (bytes.size() != needed) {
    reject("has ", bytes.size(), " bytes, but ", datatype_->name, shape_, " needs ", needed);
  }
  elements_ = base::allocate(needed, base::Use::uncounted);
  if (needed > 0) std::memcpy(elements_.get(), bytes.data(), needed);
  added_ = count_;
  return finish();
}

Body binary_form(const Tensor& tensor) {
  if (tensor.kind() == Tensor::Kind::dense) {
    Body body;
    body.add({{static_cast<const char*>(tensor.data()), tensor.byte_size()},
              std::make_shared<const Tensor>(tensor)});
    return body;
  }
  std::string bytes;
  for (const std::string& text : tensor.texts()) {
    const auto size = static_cast<std::uint32_t>(text.size());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
  }
  return Body(std::move(bytes));
}

}  // namespace plait::server
