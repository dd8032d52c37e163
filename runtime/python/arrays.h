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
  /// Each item is a name, ONNX's number for the type, and an array, a list of them, None, for a map
  /// a dict of "keys", with their type, and "values", or for memory on a device a tuple of its
  /// name, the shape, the address, the size and an owner.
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
    if (nb::isinstance<nb::dict>(value)) {
      const nb::object keys = value["keys"];
      return Tensor::map(borrow(static_cast<DataType>(nb::cast<int>(keys[0])), keys[1]),
                         borrow(type, value["values"]));
    }
    if (nb::isinstance<nb::tuple>(value)) {
      on_devices_.push_back(nb::borrow(value));
      return Tensor::wrap_device(nb::cast<std::string>(value[0]), type, nb::cast<Shape>(value[1]),
                                 reinterpret_cast<void*>(nb::cast<std::uintptr_t>(value[2])),
                                 nb::cast<std::size_t>(value[3]));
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
  std::vector<nb::object> on_devices_;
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

/// A tensor's type, shape and bytes, strings, or device, address and owner; a list of those; a dict
/// of a map's "keys" and "values"; or None.
inline nb::object to_python(Tensor tensor) {
  if (tensor.kind() == Tensor::Kind::none) return nb::none();
  if (tensor.kind() == Tensor::Kind::sequence) {
    nb::list items;
    for (const Tensor& item : tensor.items()) items.append(to_python(item));
    return items;
  }
  if (tensor.kind() == Tensor::Kind::map) {
    nb::dict parts;
    parts["keys"] = to_python(tensor.items()[0]);
    parts["values"] = to_python(tensor.items()[1]);
    return parts;
  }
  if (tensor.kind() == Tensor::Kind::strings) {
    nb::list texts;
    for (const std::string& text : tensor.texts())
      texts.append(nb::bytes(text.data(), text.size()));
    return nb::make_tuple(static_cast<int>(tensor.type()), tensor.shape(), texts);
  }
  if (!tensor.device().empty()) {
    const auto address = reinterpret_cast<std::uintptr_t>(tensor.data());
    return nb::make_tuple(static_cast<int>(tensor.type()), tensor.shape(),
                          nb::make_tuple(std::string(tensor.device()), address, owner_of(tensor)));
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

/// Takes over a DLPack capsule of CUDA memory: its device's number, type code, bits, shape,
/// address, whether it is writable, and an owner. None unless it is C-contiguous.
inline nb::object from_cuda_capsule(const nb::capsule& capsule) {
  nb::ndarray<nb::ro, nb::device::cuda, nb::c_contig> array;
  nb::ndarray<nb::device::cuda, nb::c_contig> writable;
  if (nb::try_cast(capsule, writable, false)) {
    array = decltype(array)(writable);
  } else if (!nb::try_cast(capsule, array, false)) {
    return nb::none();
  }
  return nb::make_tuple(array.device_id(), array.dtype().code, array.dtype().bits,
                        Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                        reinterpret_cast<std::uintptr_t>(array.data()), writable.is_valid(),
                        owner_of(array));
}

inline nb::object to_cuda_capsule(int device, std::uint8_t code, std::uint8_t bits,
                                  const std::vector<std::size_t>& shape, std::uintptr_t address,
                                  nb::handle owner) {
  return nb::cast(nb::ndarray<>(reinterpret_cast<void*>(address), shape.size(), shape.data(), owner,
                                nullptr, {code, bits, 1}, nb::device::cuda::value, device));
}

}  // namespace plait::python
