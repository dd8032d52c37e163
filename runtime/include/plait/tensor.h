#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/export.h"

namespace plait {

/// The type of a tensor's elements, numbered as in ONNX. Later releases may add types.
enum class DataType {
  unknown = 0,  ///< Only in the `TensorInfo` of an output whose type the file leaves open.
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  string = 8,  ///< See `Tensor::strings`.
  boolean = 9,
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16,
  // Each element of these takes one byte, and lies in its low bits.
  f8e4m3fn = 17,
  f8e4m3fnuz = 18,
  f8e5m2 = 19,
  f8e5m2fnuz = 20,
  u4 = 21,
  i4 = 22,
  f4e2m1 = 23,
  f8e8m0 = 24,
  u2 = 25,
  i2 = 26,
  f6e2m3 = 27,
  f6e3m2 = 28,
};

/// The name that messages use, such as "f32" or "bool".
PLAIT_API std::string_view to_string(DataType type);

/// The `DataType` whose elements are the C++ type `T`.
template <class T>
constexpr DataType data_type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no DataType has elements of this type");
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return DataType::boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DataType::f32 : DataType::f64;
  if (sizeof(T) == 1) return kSigned ? DataType::i8 : DataType::u8;
  if (sizeof(T) == 2) return kSigned ? DataType::i16 : DataType::u16;
  if (sizeof(T) == 4) return kSigned ? DataType::i32 : DataType::u32;
  return kSigned ? DataType::i64 : DataType::u64;
}

using Shape = std::vector<std::int64_t>;

/// A dense, row-major array of numbers. For the few models that need it, it can also be one of
/// strings, a sequence of tensors, a map, or nothing. Copies of a `Tensor` share its elements.
class PLAIT_API Tensor {
 public:
  enum class Kind { dense, strings, sequence, none, map };

  /// An f32 tensor of shape [0].
  Tensor();

  /// Allocates a tensor of zeros.
  Tensor(DataType type, Shape shape);

  /// Allocates a tensor and copies `values`, whose count must match `shape`.
  template <std::ranges::contiguous_range Values>
  static Tensor copy(const Values& values, Shape shape) {
    return copy_elements(data_type_of<std::ranges::range_value_t<Values>>(), std::move(shape),
                         std::ranges::data(values), std::ranges::size(values));
  }

  /// Uses the caller's `bytes` bytes at `data` without copying. They must be aligned for the type,
  /// and stay valid while any copy of the tensor or a request that uses it lives; `owner`, if
  /// given, is kept that long. Plait never writes to an input, so the memory may be read-only.
  static Tensor wrap(DataType type, Shape shape, const void* data, std::size_t bytes,
                     const std::shared_ptr<const void>& owner = {});
  template <class T, std::size_t kExtent>
  static Tensor wrap(std::span<T, kExtent> values, Shape shape,
                     const std::shared_ptr<const void>& owner = {}) {
    return wrap(data_type_of<T>(), std::move(shape), values.data(), values.size_bytes(), owner);
  }

  /// As `wrap`, for memory on a GPU such as "cuda:0". Such a tensor can be a request's input, or
  /// the buffer for an output. Other work on it must have ended, or be on CUDA's default stream.
  static Tensor wrap_device(std::string device, DataType type, Shape shape, const void* address,
                            std::size_t bytes, const std::shared_ptr<const void>& owner = {});

  /// UTF-8 texts in row-major order, whose count must match `shape`. It has no `data` to read.
  static Tensor strings(std::vector<std::string> texts, Shape shape);

  /// An ONNX sequence of tensors of that type, and an optional without a value. Both have
  /// shape [0].
  static Tensor sequence(DataType type, std::vector<Tensor> items);
  static Tensor none();

  /// An ONNX map, from a list of i64 or strings to a list of as many values. With values of two
  /// axes it is a sequence of maps, one for each row. It has the type of the values, and shape [0].
  static Tensor map(Tensor keys, Tensor values);

  Kind kind() const noexcept { return kind_; }
  /// The elements of strings and of a sequence, or the keys and the values of a map; empty for the
  /// others.
  std::span<const std::string> texts() const& noexcept;
  void texts() const&& = delete;
  std::span<const Tensor> items() const& noexcept;
  void items() const&& = delete;

  DataType type() const noexcept { return type_; }
  const Shape& shape() const noexcept { return shape_; }
  /// The number of elements.
  std::size_t size() const noexcept { return size_; }
  std::size_t byte_size() const noexcept;
  /// The GPU whose address `data` is; empty for the host's memory.
  std::string_view device() const noexcept { return device_ ? std::string_view(*device_) : ""; }
  void* data() noexcept { return data_.get(); }
  const void* data() const noexcept { return data_.get(); }

  /// The elements. Throws unless `T` is their type, and they are on the host.
  template <class T>
  std::span<T> values() & {
    check_type(data_type_of<T>());
    return {static_cast<T*>(data()), size_};
  }
  template <class T>
  std::span<const T> values() const& {
    check_type(data_type_of<T>());
    return {static_cast<const T*>(data()), size_};
  }
  /// The elements of a temporary could be gone before they are read: give the tensor a name.
  template <class T>
  void values() const&& = delete;

 private:
  static Tensor copy_elements(DataType type, Shape shape, const void* data, std::size_t count);
  Tensor(DataType type, Shape shape, std::shared_ptr<void> data);
  void check_type(DataType asked) const;

  DataType type_;
  Kind kind_ = Kind::dense;
  Shape shape_;
  std::size_t size_;
  std::shared_ptr<void> data_;
  std::shared_ptr<const std::string> device_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Tensors by name, in order: the inputs or the outputs of a request.
class PLAIT_API Tensors {
 public:
  Tensors() = default;
  Tensors(std::initializer_list<NamedTensor> items) : items_(items) {}
  explicit Tensors(std::vector<NamedTensor> items) : items_(std::move(items)) {}

  /// Adds a tensor, or replaces the one of that name.
  void set(std::string_view name, Tensor tensor);

  /// These throw where there is no such tensor.
  const Tensor& operator[](std::string_view name) const&;
  const Tensor& operator[](std::size_t index) const&;
  Tensor operator[](std::string_view name) const&& { return (*this)[name]; }
  Tensor operator[](std::size_t index) const&& { return (*this)[index]; }

  std::size_t size() const noexcept { return items_.size(); }
  auto begin() const noexcept { return items_.begin(); }
  auto end() const noexcept { return items_.end(); }

 private:
  std::vector<NamedTensor> items_;
};

}  // namespace plait
