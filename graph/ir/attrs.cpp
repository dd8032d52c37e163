#include "graph/ir/attrs.h"

#include <algorithm>

#include "base/fault.h"

namespace plait::ir {

Attrs::Attrs(std::initializer_list<Attr> attrs) {
  for (const Attr& attr : attrs) set(attr);
}

void Attrs::set(Attr attr) {
  const auto at = std::ranges::lower_bound(attrs_, attr.name, {}, &Attr::name);
  if (at != attrs_.end() && at->name == attr.name) {
    *at = std::move(attr);
  } else {
    attrs_.insert(at, std::move(attr));
  }
}

const Attr* Attrs::find(std::string_view name) const {
  const auto at = std::ranges::find(attrs_, name, &Attr::name);
  return at == attrs_.end() ? nullptr : &*at;
}

template <class T>
const T& Attrs::get(std::string_view name, std::string_view kind) const {
  const Attr* attr = find(name);
  if (attr == nullptr) fail(Code::invalid_model, "attribute '", name, "' is missing");
  const T* content = std::get_if<T>(&attr->content);
  if (content == nullptr) fail(Code::invalid_model, "attribute '", name, "' must be ", kind);
  return *content;
}

const Shape& Attrs::dims(std::string_view name) const { return get<Shape>(name, "integers"); }

std::vector<std::int64_t> Attrs::integers(std::string_view name) const {
  auto values = constants_of(dims(name));
  if (!values) fail(Code::unsupported, "attribute '", name, "' must not depend on an input's size");
  return std::move(*values);
}

std::int64_t Attrs::integer(std::string_view name) const {
  const Shape& values = dims(name);
  if (values.size() != 1 || !values[0].is_constant()) {
    fail(Code::invalid_model, "attribute '", name, "' must be one integer");
  }
  return values[0].constant();
}

bool Attrs::flag(std::string_view name) const {
  return find(name) != nullptr && integer(name) != 0;
}

double Attrs::real(std::string_view name) const { return get<double>(name, "a real number"); }

const std::string& Attrs::text(std::string_view name) const {
  return get<std::string>(name, "a text");
}

DType Attrs::dtype(std::string_view name) const {
  const auto dtype = dtype_named(text(name));
  if (!dtype) fail(Code::invalid_model, "'", text(name), "' is not an element type");
  return *dtype;
}

Shape Attrs::symbolic_dims() const {
  Shape found;
  for (const Attr& attr : attrs_) {
    if (const auto* dims = std::get_if<Shape>(&attr.content)) {
      std::ranges::copy_if(*dims, std::back_inserter(found),
                           [](const Dim& dim) { return !dim.is_constant(); });
    }
  }
  return found;
}

Attrs Attrs::resolved(std::span<const std::int64_t> values) const {
  Attrs copy = *this;
  std::size_t next = 0;
  for (Attr& attr : copy.attrs_) {
    if (auto* dims = std::get_if<Shape>(&attr.content)) {
      for (Dim& dim : *dims) {
        if (!dim.is_constant()) dim = values[next++];
      }
    }
  }
  return copy;
}

}  // namespace plait::ir
