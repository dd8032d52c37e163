#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/onnx/builder/body.h"

// ONNX's sequences, optionals and maps, made of the IR's tensors.
namespace plait::onnx {

/// Tensors whose number only a request knows, laid out as `ir::Form` says.
struct Packed {
  Expr shapes;
  Expr elements;
};

struct Sequence {
  static constexpr int kNoItems = -1;
  static constexpr int kAnyRank = -2;

  DType dtype = DType::f32;
  /// The rank that all items have.
  int rank = kNoItems;
  /// A plain list costs nothing at run time.
  std::variant<std::vector<Expr>, Packed> items;

  const std::vector<Expr>* list() const { return std::get_if<std::vector<Expr>>(&items); }
  Dim length() const;
};

struct Optional {
  Expr present;
  bool holds_sequence = false;
  /// A tensor is a sequence of one.
  Sequence content;
};

/// With values of two axes, a sequence of maps that have the same keys.
struct Map {
  Expr keys;
  Expr values;
};

/// What an ONNX name stands for.
using OnnxValue = std::variant<Expr, Sequence, Optional, Map>;

/// All that is known of an ONNX value but for the shapes of its parts.
struct Kind {
  ir::Form form = ir::Form::tensor;
  DType dtype = DType::f32;
  int rank = 0;

  bool operator==(const Kind&) const = default;
};

Kind kind_of(const OnnxValue& onnx_value);
std::string describe(const Kind& kind);
/// The kind that can stand for either, if there is one.
std::optional<Kind> common_kind(Kind a, Kind b);

/// The tensors that make up an ONNX value of that kind, which is its own or a more general one.
std::vector<Expr> parts_of(Body& body, const OnnxValue& onnx_value, const Kind& kind);
/// The reverse. It takes the parts off the front of the list.
OnnxValue assemble(const Kind& kind, std::span<const Expr>& parts);

/// `Body::local`, for all the parts.
OnnxValue local(Body& body, OnnxValue onnx_value);

Expr truth(Body& body, bool value);
/// Its value, if a one-element tensor is a constant.
std::optional<bool> decided(Expr condition);

/// Throws unless the items have that type.
Sequence sequence_of(DType dtype, std::vector<Expr> items);
Packed packed(Body& body, const Sequence& sequence);
/// `count` rows of `Packed::shapes`.
Expr shape_rows(Body& body, const Shape& shape, const Dim& count);

/// `position` has one element, and counts from the end if it is negative.
Expr item_at(Body& body, const Sequence& sequence, Expr position);
/// Without a position, these two work at the end.
Sequence inserted(Body& body, const Sequence& sequence, Expr item, std::optional<Expr> position);
Sequence erased(Body& body, const Sequence& sequence, std::optional<Expr> position);

/// Fails the request if there is no content.
OnnxValue content_of(Body& body, const Optional& optional);

}  // namespace plait::onnx
