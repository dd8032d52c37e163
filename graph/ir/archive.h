// Graphs as bytes, for the compiled-model cache. Only the build that wrote them reads them, and
// only after it has checked their sum, so the form has no version and the reader checks only
// lengths.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ir/graph.h"

namespace plait::ir {

/// A copy to write later, which does not keep the large constants alive.
Graph outline(Graph graph);

class ArchiveWriter {
 public:
  /// Keeps a constant's elements outside the archive, and returns their number there, or -1 if the
  /// reader will not need them.
  using Store = std::function<std::int64_t(ValueId id, std::span<const std::byte> elements)>;

  void number(std::int64_t value);
  void text(std::string_view value);

  template <class Range, class Write>
  void list(const Range& items, const Write& write) {
    number(std::ssize(items));
    for (const auto& item : items) write(item);
  }

  /// Small constants go in the archive. Of the others, those in regions are left out.
  void graph(const Graph& graph, const Store& store);

  const std::string& bytes() const { return bytes_; }

 private:
  void dim(const Dim& dim);
  void shape(const Shape& dims);
  void attr(const Attr& attr);
  void value(const Graph& graph, ValueId id, const Store& store);

  std::string bytes_;
  /// Expressions share their parts, so each is written once.
  std::map<Dim, std::int64_t, DimOrder> dims_;
};

class ArchiveReader {
 public:
  /// The elements that `ArchiveWriter::Store` gave this number.
  using Fetch = std::function<Bytes(std::int64_t number)>;

  explicit ArchiveReader(std::string_view bytes) : rest_(bytes) {}

  std::int64_t number();
  std::string_view text();

  template <class Read>
  auto list(const Read& read) {
    std::vector<decltype(read())> items;
    for (std::int64_t left = number(); left > 0; --left) items.push_back(read());
    return items;
  }

  /// A constant that was left out is still `is_constant`, but its elements must not be read.
  Graph graph(const Fetch& fetch);

 private:
  std::string_view take(std::size_t bytes);
  Dim dim();
  Shape shape();
  Attr attr();
  Value value(const Fetch& fetch);

  std::string_view rest_;
  std::vector<Dim> dims_;
};

}  // namespace plait::ir
