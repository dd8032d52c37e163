#include "graph/ir/archive.h"

#include <bit>
#include <cstring>

#include "base/fault.h"

namespace plait::ir {
namespace {

/// Bounds, axes and other numbers that code may read from a constant are far smaller.
constexpr std::size_t kSmallConstant = 512;

// In place of the number of a dimension that has been written.
constexpr std::int64_t kConstantDim = -1;
constexpr std::int64_t kNewDim = -2;

// In place of the number of a constant's elements.
constexpr std::int64_t kLeftOut = -1;
constexpr std::int64_t kInline = -2;
constexpr std::int64_t kNoElements = -3;

}  // namespace

Graph outline(Graph graph) {
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    Bytes& data = graph.values[id].data;
    if (data && byte_count(graph.type(id).dtype, graph.extents(id)) > kSmallConstant)
      data = Bytes(Bytes(), data.get());
  }
  return graph;
}

void ArchiveWriter::number(std::int64_t value) {
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void ArchiveWriter::text(std::string_view value) {
  number(std::ssize(value));
  bytes_ += value;
}

void ArchiveWriter::dim(const Dim& dim) {
  if (const auto known = dims_.find(dim); known != dims_.end()) return number(known->second);
  number(dim.is_constant() ? kConstantDim : kNewDim);
  number(dim.constant());
  if (dim.is_constant()) return;
  list(dim.terms(), [&](const Term& term) {
    number(term.coefficient);
    list(term.factors, [&](const Factor& factor) {
      number(static_cast<std::int64_t>(factor.kind));
      this->dim(factor.lhs);
      this->dim(factor.rhs);
    });
  });
  dims_.emplace(dim, std::ssize(dims_));
}

void ArchiveWriter::shape(const Shape& dims) {
  list(dims, [&](const Dim& each) { dim(each); });
}

void ArchiveWriter::attr(const Attr& attr) {
  text(attr.name);
  number(static_cast<std::int64_t>(attr.content.index()));
  if (const auto* dims = std::get_if<Shape>(&attr.content)) return shape(*dims);
  if (const auto* real = std::get_if<double>(&attr.content))
    return number(std::bit_cast<std::int64_t>(*real));
  text(std::get<std::string>(attr.content));
}

void ArchiveWriter::value(const Graph& graph, ValueId id, const Store& store) {
  const auto& [type, data, producer] = graph.values[id];
  number(static_cast<std::int64_t>(type.dtype));
  shape(type.shape);
  number(producer);
  if (!data) return number(kNoElements);
  const std::size_t bytes = byte_count(type.dtype, graph.extents(id));
  if (bytes > kSmallConstant) return number(store ? store(id, {data.get(), bytes}) : kLeftOut);
  number(kInline);
  text({reinterpret_cast<const char*>(data.get()), bytes});
}

void ArchiveWriter::graph(const Graph& graph, const Store& store) {
  list(graph.symbols, [&](const std::string& symbol) { text(symbol); });
  number(std::ssize(graph.values));
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) value(graph, id, store);
  list(graph.nodes, [&](const Node& node) {
    number(static_cast<std::int64_t>(node.op));
    list(node.inputs, [&](ValueId input) { number(input); });
    number(node.output);
    list(std::span(node.attrs.begin(), node.attrs.end()), [&](const Attr& each) { attr(each); });
    text(node.name);
    list(node.regions, [&](const Graph& region) { this->graph(region, nullptr); });
  });
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    list(*ports, [&](const Port& port) {
      text(port.name);
      number(port.value);
      number(static_cast<std::int64_t>(port.form));
    });
  }
  list(graph.requirements, [&](const Requirement& requirement) {
    dim(requirement.lhs);
    number(static_cast<std::int64_t>(requirement.relation));
    dim(requirement.rhs);
    text(requirement.origin);
    list(requirement.complaint, [&](const Requirement::Phrase& phrase) {
      const auto* size = std::get_if<Dim>(&phrase);
      number(size != nullptr ? 1 : 0);
      size != nullptr ? dim(*size) : text(std::get<std::string>(phrase));
    });
  });
}

std::string_view ArchiveReader::take(std::size_t bytes) {
  if (bytes > rest_.size()) fail(Code::invalid_model, "the archive ends too soon");
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(bytes);
  return taken;
}

std::int64_t ArchiveReader::number() {
  std::int64_t value = 0;
  const std::string_view bytes = take(sizeof(value));
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

std::string_view ArchiveReader::text() { return take(static_cast<std::size_t>(number())); }

// The operands of a braced list are evaluated in order, and those of a call are not.

Dim ArchiveReader::dim() {
  const std::int64_t known = number();
  if (known >= 0) return dims_.at(known);
  const std::int64_t constant = number();
  if (known == kConstantDim) return constant;
  const auto factor = [&] { return Factor{static_cast<DimKind>(number()), dim(), dim()}; };
  std::vector<Term> terms = list([&] { return Term{number(), list(factor)}; });
  return dims_.emplace_back(Dim::from_terms(constant, std::move(terms)));
}

Shape ArchiveReader::shape() {
  return list([&] { return dim(); });
}

Attr ArchiveReader::attr() {
  std::string name(text());
  switch (number()) {
    case 0: return {std::move(name), shape()};
    case 1: return {std::move(name), std::bit_cast<double>(number())};
    default: return {std::move(name), text()};
  }
}

Value ArchiveReader::value(const Fetch& fetch) {
  Value value{{static_cast<DType>(number()), shape()}, nullptr, static_cast<NodeId>(number())};
  const std::int64_t place = number();
  if (place >= 0) {
    value.data = fetch(place);
  } else if (place != kNoElements) {
    const std::string_view elements = place == kInline ? text() : "";
    const std::shared_ptr<std::byte> copy = base::allocate(elements.size());
    std::memcpy(copy.get(), elements.data(), elements.size());
    value.data = copy;
  }
  return value;
}

Graph ArchiveReader::graph(const Fetch& fetch) {
  const auto string = [&] { return std::string(text()); };
  const auto id = [&] { return static_cast<ValueId>(number()); };
  const auto attrs = [&] {
    Attrs all;
    for (Attr& each : list([&] { return attr(); })) all.set(std::move(each));
    return all;
  };
  const auto node = [&] {
    return Node{static_cast<Op>(number()),         list(id), id(), attrs(), string(),
                list([&] { return graph(fetch); })};
  };
  const auto port = [&] { return Port{string(), id(), static_cast<Form>(number())}; };
  const auto phrase = [&] {
    return number() == 1 ? Requirement::Phrase(dim()) : Requirement::Phrase(string());
  };
  const auto requirement = [&] {
    return Requirement{dim(), static_cast<Relation>(number()), dim(), string(), list(phrase)};
  };
  return {list(string),     list([&] { return value(fetch); }), list(node), list(port), list(port),
          list(requirement)};
}

}  // namespace plait::ir
