#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/ir/dtype.h"
#include "graph/shape/dim.h"

namespace plait::ir {

/// A named setting of a node: a list of dimensions (an integer is a list of one), a real number or
/// a text.
struct Attr {
  using Content = std::variant<Shape, double, std::string>;

  Attr(std::string key, Shape dims) : name(std::move(key)), content(std::move(dims)) {}
  Attr(std::string key, const Dim& dim) : Attr(std::move(key), Shape{dim}) {}
  template <std::integral T>
  Attr(std::string key, T integer)
      : Attr(std::move(key), Dim(static_cast<std::int64_t>(integer))) {}
  Attr(std::string key, const std::vector<std::int64_t>& integers)
      : Attr(std::move(key), Shape(integers.begin(), integers.end())) {}
  Attr(std::string key, double real) : name(std::move(key)), content(real) {}
  Attr(std::string key, std::string_view text) : name(std::move(key)), content(std::string(text)) {}
  Attr(std::string key, DType dtype) : Attr(std::move(key), name_of(dtype)) {}

  bool operator==(const Attr&) const = default;

  std::string name;
  Content content;
};

/// A node's attributes, in order of name. The getters throw if the attribute is missing or of
/// another kind.
class Attrs {
 public:
  Attrs() = default;
  Attrs(std::initializer_list<Attr> attrs);

  /// Adds an attribute, or replaces the one of that name.
  void set(Attr attr);

  bool has(std::string_view name) const { return find(name) != nullptr; }
  const Shape& dims(std::string_view name) const;
  /// The dimensions, which must be constant.
  std::vector<std::int64_t> integers(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  /// Whether the attribute is there and not 0.
  bool flag(std::string_view name) const;
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  DType dtype(std::string_view name) const;

  /// The dimensions in the attributes that are not constant, in order.
  Shape symbolic_dims() const;
  /// A copy in which those have the given values.
  Attrs resolved(std::span<const std::int64_t> values) const;

  auto begin() const { return attrs_.begin(); }
  auto end() const { return attrs_.end(); }
  bool empty() const { return attrs_.empty(); }
  bool operator==(const Attrs&) const = default;

 private:
  const Attr* find(std::string_view name) const;
  template <class T>
  const T& get(std::string_view name, std::string_view kind) const;

  std::vector<Attr> attrs_;
};

}  // namespace plait::ir
