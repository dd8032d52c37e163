#pragma once

#include <span>
#include <string>

#include "base/charge.h"
#include "plait/tensor.h"

// Sequences, optionals and tensors of any rank, to and from the three tensors of `ir::Form`.
namespace plait::core {

Tensor uninitialised(DataType type, Shape shape, base::Use use = base::Use::requests);
/// The elements from that byte on, which it keeps alive.
Tensor view(const Tensor& whole, std::size_t offset, Shape shape);
/// A copy for a model to keep.
Tensor duplicate(const Tensor& tensor);

/// `name` is the input's, for messages. A single tensor's elements are not copied.
void pack(const std::string& name, const Tensor& value, DataType type, std::span<Tensor> parts);

/// The result shares the elements of the last part.
Tensor unpack(bool is_sequence, std::span<const Tensor> parts);

}  // namespace plait::core
