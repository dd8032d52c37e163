#include "plait/tensor.h"

#include <algorithm>
#include <cstring>

#include "graph/ir/bytes.h"
#include "runtime/process/status.h"

namespace plait {
namespace {

ir::DType to_ir(DataType type) {
  if (const auto dtype = ir::dtype_numbered(static_cast<int>(type))) return *dtype;
  throw Error(ErrorCode::invalid_argument,
              base::str("there is no DataType ", static_cast<int>(type)));
}

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw Error(ErrorCode::invalid_argument, base::str(parts...));
}

bool is_plain(const Tensor& tensor) {
  return (tensor.kind() == Tensor::Kind::dense || tensor.kind() == Tensor::Kind::strings) &&
         tensor.device().empty();
}

}  // namespace

std::string_view to_string(DataType type) {
  return type == DataType::unknown ? "unknown" : ir::name_of(to_ir(type));
}

Tensor::Tensor() : type_(DataType::f32), shape_{0}, size_(0) {}

Tensor::Tensor(DataType type, Shape shape, std::shared_ptr<void> data)
    : type_(type),
      shape_(std::move(shape)),
      size_(core::translating([this] { return base::element_count(shape_); })),
      data_(std::move(data)) {}

Tensor::Tensor(DataType type, Shape shape) : Tensor(type, std::move(shape), nullptr) {
  const std::size_t bytes = size_ * ir::size_of(to_ir(type));
  data_ = core::translating([&] { return base::allocate(bytes, base::Use::uncounted); });
  std::memset(data(), 0, bytes);
}

Tensor Tensor::copy_elements(DataType type, Shape shape, const void* data, std::size_t count) {
  Tensor tensor(type, std::move(shape), nullptr);
  if (count != tensor.size_) {
    reject("shape ", tensor.shape_, " has ", tensor.size_, " elements, but ", count, " were given");
  }
  tensor.data_ =
      core::translating([&] { return base::allocate(tensor.byte_size(), base::Use::uncounted); });
  if (count > 0) std::memcpy(tensor.data(), data, tensor.byte_size());
  return tensor;
}

Tensor Tensor::wrap(DataType type, Shape shape, const void* data, std::size_t bytes,
                    const std::shared_ptr<const void>& owner) {
  const std::size_t element = ir::size_of(to_ir(type));
  Tensor tensor(type, std::move(shape), std::shared_ptr<void>(owner, const_cast<void*>(data)));
  if (bytes != tensor.byte_size()) {
    reject(to_string(type), tensor.shape_, " has ", tensor.byte_size(), " bytes, but ", bytes,
           " were given");
  }
  if (bytes > 0 && (data == nullptr || reinterpret_cast<std::uintptr_t>(data) % element != 0)) {
    reject("the elements of an ", to_string(type),
           " tensor need a non-null address that is a multiple of ", element);
  }
  return tensor;
}

Tensor Tensor::wrap_device(std::string device, DataType type, Shape shape, const void* address,
                           std::size_t bytes, const std::shared_ptr<const void>& owner) {
  if (device.empty() || type == DataType::string)
    reject("a tensor on a device needs the device's name, and holds numbers");
  Tensor tensor = wrap(type, std::move(shape), address, bytes, owner);
  tensor.device_ = std::make_shared<const std::string>(std::move(device));
  return tensor;
}

Tensor Tensor::strings(std::vector<std::string> texts, Shape shape) {
  const std::size_t count = texts.size();
  Tensor tensor(DataType::string, std::move(shape),
                std::make_shared<std::vector<std::string>>(std::move(texts)));
  if (count != tensor.size_) {
    reject("shape ", tensor.shape_, " has ", tensor.size_, " elements, but ", count, " were given");
  }
  tensor.kind_ = Kind::strings;
  return tensor;
}

std::span<const std::string> Tensor::texts() const& noexcept {
  if (kind_ != Kind::strings || data_ == nullptr) return {};
  return *static_cast<const std::vector<std::string>*>(data());
}

Tensor Tensor::sequence(DataType type, std::vector<Tensor> items) {
  to_ir(type);
  for (const Tensor& item : items) {
    if (!is_plain(item)) reject("a sequence can hold only plain tensors, on the host");
    if (item.type_ != type) {
      reject("a sequence of ", to_string(type), " cannot hold ", to_string(item.type_));
    }
  }
  Tensor tensor(type, {0}, std::make_shared<std::vector<Tensor>>(std::move(items)));
  tensor.kind_ = Kind::sequence;
  return tensor;
}

Tensor Tensor::map(Tensor keys, Tensor values) {
  if (!is_plain(keys) || !is_plain(values))
    reject("a map can hold only plain tensors, on the host");
  if (keys.type_ != DataType::i64 && keys.type_ != DataType::string)
    reject("the keys of a map must be i64 or strings, not ", to_string(keys.type_));
  const Shape& shape = values.shape_;
  if (keys.shape_.size() != 1 || shape.empty() || shape.size() > 2 ||
      shape.back() != keys.shape_[0])
    reject("a map cannot have keys of shape ", keys.shape_, " and values of shape ", shape);
  const DataType type = values.type_;
  Tensor tensor(
      type, {0},
      std::make_shared<std::vector<Tensor>>(std::vector{std::move(keys), std::move(values)}));
  tensor.kind_ = Kind::map;
  return tensor;
}

Tensor Tensor::none() {
  Tensor tensor;
  tensor.kind_ = Kind::none;
  return tensor;
}

std::span<const Tensor> Tensor::items() const& noexcept {
  if ((kind_ != Kind::sequence && kind_ != Kind::map) || data_ == nullptr) return {};
  return *static_cast<const std::vector<Tensor>*>(data());
}

std::size_t Tensor::byte_size() const noexcept {
  return kind_ == Kind::dense ? size_ * ir::size_of(static_cast<ir::DType>(type_)) : 0;
}

void Tensor::check_type(DataType asked) const {
  if (asked != type_) reject("the tensor holds ", to_string(type_), ", not ", to_string(asked));
  if (device_) reject("the tensor is on ", *device_, ": copy it to the host with Core::copy");
}

void Tensors::set(std::string_view name, Tensor tensor) {
  const auto found = std::ranges::find(items_, name, &NamedTensor::name);
  if (found == items_.end()) {
    items_.push_back({std::string(name), std::move(tensor)});
  } else {
    found->tensor = std::move(tensor);
  }
}

const Tensor& Tensors::operator[](std::string_view name) const& {
  const auto found = std::ranges::find(items_, name, &NamedTensor::name);
  if (found != items_.end()) return found->tensor;
  std::vector<std::string> names;
  for (const NamedTensor& item : items_) names.push_back(item.name);
  reject("there is no tensor '", name, "'; the tensors are ", names);
}

const Tensor& Tensors::operator[](std::size_t index) const& {
  if (index >= size()) reject("there is no tensor ", index, "; there are ", size());
  return items_[index].tensor;
}

}  // namespace plait
