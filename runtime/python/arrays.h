#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plait/tensor.h"

// Python's arrays as tensors, and back, without copies. All of this needs the GIL.
namespace plait::python {

namespace nb = nanobind;

/// Keeps the memory of a C-contiguous Python object in place.
class Buffer {
 public:
  explicit Buffer(nb::handle object) {
    // No format is asked for: NumPy has none for bfloat16.
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_ND) != 0) throw nb::python_error();
  }
  ~Buffer() { PyBuffer_Release(&view_); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }
  Shape shape() const { return {view_.shape, view_.shape + view_.ndim}; }

 private:
  Py_buffer view_{};
};

/// The inputs or the buffers of a request. The tensors do not own the arrays, because the runtime
/// drops them on threads that must not take the GIL; so this has to outlive the request.
class Borrowed {
 public:
  /// Each item is a name, ONNX's number for the type, and an array, a list of them or None.
  explicit Borrowed(const nb::list& items) {
    for (const nb::handle item : items) {
      tensors_.set(nb::cast<std::string>(item[0]),
                   borrow(static_cast<DataType>(nb::cast<int>(item[1])), item[2]));
    }
  }

  const Tensors& tensors() const { return tensors_; }

 private:
  Tensor borrow(DataType type, nb::handle value) {
    if (value.is_none()) return Tensor::none();
    if (nb::isinstance<nb::list>(value)) {
      std::vector<Tensor> items;
      for (const nb::handle item : value) items.push_back(borrow(type, item));
      return Tensor::sequence(type, std::move(items));
    }
    if (type == DataType::string) {
      std::vector<std::string> texts;
      for (const nb::handle item : value.attr("flat")) {
        const auto bytes = nb::cast<nb::bytes>(item);
        texts.emplace_back(bytes.c_str(), bytes.size());
      }
      return Tensor::strings(std::move(texts), nb::cast<Shape>(value.attr("shape")));
    }
    const Buffer& buffer = buffers_.emplace_back(value);
    return Tensor::wrap(type, buffer.shape(), buffer.bytes().data(), buffer.bytes().size());
  }

  std::deque<Buffer> buffers_;
  Tensors tensors_;
};

/// A Python object that keeps a copy of `value` alive.
template <class T>
nb::capsule owner_of(const T& value) {
  auto copy = std::make_unique<T>(value);
  nb::capsule owner(copy.get(), [](void* held) noexcept { delete static_cast<T*>(held); });
  copy.release();
  return owner;
}

/// A tensor's type, shape and bytes or strings; a list of those; or None.
inline nb::object to_python(Tensor tensor) {
  if (tensor.kind() == Tensor::Kind::none) return nb::none();
  if (tensor.kind() == Tensor::Kind::sequence) {
    nb::list items;
    for (const Tensor& item : tensor.items()) items.append(to_python(item));
    return items;
  }
  if (tensor.kind() == Tensor::Kind::strings) {
    nb::list texts;
    for (const std::string& text : tensor.texts())
      texts.append(nb::bytes(text.data(), text.size()));
    return nb::make_tuple(static_cast<int>(tensor.type()), tensor.shape(), texts);
  }
  const nb::ndarray<nb::numpy, std::uint8_t> bytes(tensor.data(), {tensor.byte_size()},
                                                   owner_of(tensor));
  return nb::make_tuple(static_cast<int>(tensor.type()), tensor.shape(), bytes);
}

inline nb::list to_python(const Tensors& tensors) {
  nb::list items;
  for (const NamedTensor& named : tensors) items.append(to_python(named.tensor));
  return items;
}

/// A uint16 view of a DLPack tensor of bfloat16, which NumPy cannot import; None for all else.
inline nb::object bfloat16_bits(nb::handle object) {
  nb::ndarray<nb::ro, nb::device::cpu> array;
  constexpr nb::dlpack::dtype kBfloat16{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat),
                                        16, 1};
  if (!nb::try_cast(object, array, false) || array.dtype() != kBfloat16) return nb::none();
  const std::vector<std::size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return nb::cast(nb::ndarray<nb::numpy, const std::uint16_t>(
      static_cast<const std::uint16_t*>(array.data()), shape.size(), shape.data(), owner_of(array),
      array.stride_ptr()));
}

}  // namespace plait::python
