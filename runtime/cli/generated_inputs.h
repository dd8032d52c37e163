#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "plait/model.h"
#include "runtime/cli/shape_range.h"

namespace plait::cli {

/// Makes up requests that a model is likely to accept, the same ones in every run. A file does not
/// say which values an input may take, so they are chosen by its type and its name.
class InputGenerator {
 public:
  /// Axes that share a symbol get one size in each request, drawn evenly from what all of `ranges`
  /// allow it, or else a usual size. Throws if `ranges` contradict the inputs or each other.
  InputGenerator(std::vector<TensorInfo> inputs, const std::vector<ShapeRange>& ranges);

  Tensors next();

  /// The shapes that `next` can give, for each input.
  std::vector<ShapeRange> shapes() const;

  bool has_one_shape() const;

 private:
  void restrict_to(const ShapeRange& range);

  std::vector<TensorInfo> inputs_;  ///< Every axis that varies has a name.
  std::map<std::string, SizeRange> symbols_;
  std::mt19937 random_;
};

}  // namespace plait::cli
