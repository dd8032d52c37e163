#pragma once

#include <filesystem>
#include <optional>

#include "graph/ir/graph.h"
#include "graph/ir/strings.h"
#include "graph/onnx/external_data.h"
#include "graph/onnx/mapped_file.h"
#include "graph/onnx/messages.h"

namespace plait::onnx {

/// The element type with ONNX's number. Throws a fault that names any type that the IR lacks.
ir::DType element_type(std::int64_t number);

/// Turns a model's tensors into constants that outlive its file.
class TensorLoader {
 public:
  /// For a model in memory.
  TensorLoader() = default;
  TensorLoader(const MappedFile& file, const std::filesystem::path& path)
      : file_(&file), external_(path) {}

  ir::Value load(const TensorMessage& tensor);

  /// The elements that stand for `texts`.
  ir::Bytes encode(const Names& texts);
  /// The texts of all the strings so far.
  ir::Strings take_strings() { return std::move(strings_); }

 private:
  ir::Bytes elements(const TensorMessage& tensor, ir::DType dtype);

  const MappedFile* file_ = nullptr;
  std::optional<ExternalData> external_;
  ir::Strings strings_;
};

}  // namespace plait::onnx
