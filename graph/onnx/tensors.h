#pragma once

#include <exception>
#include <memory>
#include <unordered_map>
#include <variant>

#include "graph/ir/graph.h"
#include "graph/ir/strings.h"
#include "graph/onnx/proto/messages.h"

namespace plait::onnx {

class ModelFiles;

/// The element type with ONNX's number. Throws a fault that names any type that the IR lacks.
ir::DType element_type(std::int64_t number);

/// A model's tensors but for its strings, by where their messages start: each one's elements, or
/// what kept them from loading.
using LoadedTensors = std::unordered_map<const char*, std::variant<ir::Bytes, std::exception_ptr>>;

/// Turns a model's tensors into constants that do not depend on its files.
class TensorLoader {
 public:
  /// `files` is null for a model in memory, or one whose tensors are all in `loaded`. Tensors that
  /// are not there yet are added to it. `skips_weights` is `ImportOptions::shapes_only`.
  TensorLoader(ModelFiles* files, LoadedTensors& loaded, bool skips_weights = false)
      : files_(files), loaded_(loaded), skips_weights_(skips_weights) {}

  ir::Value load(const TensorMessage& tensor);
  /// With its zeros filled in.
  ir::Value load(const SparseMessage& sparse);
  /// After this, loaders for the model neither need its files nor change `loaded`.
  void load_all(const ModelMessage& model);

  /// The elements that stand for `texts`.
  ir::Bytes encode(const Names& texts);
  /// The texts of all the strings so far.
  ir::Strings take_strings() { return std::move(strings_); }

 private:
  const LoadedTensors::mapped_type& find_or_read(const TensorMessage& tensor);

  ModelFiles* files_;
  LoadedTensors& loaded_;
  bool skips_weights_;
  ir::Strings strings_;
};

}  // namespace plait::onnx
