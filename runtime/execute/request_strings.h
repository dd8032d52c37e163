#pragma once

#include <span>
#include <string>

#include "base/charge.h"
#include "graph/ir/attrs.h"
#include "graph/ir/strings.h"
#include "plait/tensor.h"

namespace plait::core {

inline bool may_have_strings(const Tensor& tensor) {
  return tensor.type() == DataType::string || tensor.kind() == Tensor::Kind::map;
}

/// The strings of one request. Its tensors hold their elements, as `ir::Strings` describes.
class Texts {
 public:
  /// Sets where the constants of the program that runs next are found. They must outlive that use.
  void use_constants(const ir::Strings& constants);

  /// Turn tensors of `Tensor::Kind::strings` into dense ones and back, also inside a sequence or a
  /// map. Any other is returned as it is. `charge` grows by the texts that are made.
  Tensor encode(const Tensor& tensor);
  Tensor decode(const Tensor& tensor, base::Charge& charge) const;

  bool empty() const { return own_.texts().empty(); }

  /// Runs `ir::Op::text`.
  Tensor apply(const ir::Attrs& attrs, std::span<const Tensor> operands, base::Charge& charge);

 private:
  const std::string& text_at(const Tensor& tensor, std::size_t index) const;

  ir::Strings own_;
  const ir::Strings* constants_ = nullptr;
};

}  // namespace plait::core
