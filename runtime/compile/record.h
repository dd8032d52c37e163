// What the cache keeps of a compilation, so that the compiler can go through it again without the
// importer, the passes or the claims. It is written and read in the order in which they work.
#pragma once

#include <string>
#include <vector>

#include "base/cache_folder.h"
#include "graph/ir/archive.h"
#include "graph/onnx/import.h"
#include "graph/passes/padding.h"
#include "runtime/compile/placement.h"

namespace plait::core {

/// A graph of the same inputs and outputs, and nothing else.
ir::Graph ports_of(const ir::Graph& graph);

class RecordWriter {
 public:
  /// Starts with all of the model that a `ScheduledModel` needs beside its programs.
  RecordWriter(base::CacheFolder::Draft& draft, const onnx::Import& model);

  void placed(const ir::Graph& graph, const Placement& placement);
  void padding(const std::optional<ir::Padding>& padding);

  /// For the parts of the partition that is being compiled.
  base::CacheFolder::Draft& draft() { return draft_; }
  /// Its parts are those from `first` on.
  void compiled(std::int64_t first);

  void finish(const std::string& description);

 private:
  base::CacheFolder::Draft& draft_;
  ir::ArchiveWriter archive_;
};

class RecordReader {
 public:
  explicit RecordReader(base::CacheEntry entry);

  const std::shared_ptr<const void>& owner() const { return entry_.owner; }

  /// Its graph has only ports.
  onnx::Import model();
  /// Also sets `graph`.
  Placement placed(ir::Graph& graph, const Plugins& plugins);
  std::optional<ir::Padding> padding();
  std::vector<PlaitPart> compiled();
  std::string finish() { return std::string(archive_.text()); }

 private:
  ir::Graph graph();

  base::CacheEntry entry_;
  ir::ArchiveReader archive_;
};

}  // namespace plait::core
