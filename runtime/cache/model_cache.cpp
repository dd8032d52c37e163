#include "runtime/cache/model_cache.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

#include "base/fault.h"
#include "graph/onnx/files/model_files.h"
#include "runtime/cache/cache_key.h"
#include "runtime/compile/record.h"
#include "runtime/process/budget.h"

namespace plait::core {
namespace {

bool has_custom_operator(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
    return node.op == ir::Op::custom || std::ranges::any_of(node.regions, has_custom_operator);
  });
}

/// Empty if nothing keeps the model out of the cache.
std::string obstacle_of(const onnx::Import& model) {
  if (model.resume) return base::str("it is compiled for each value of ", model.needed_key);
  return has_custom_operator(model.graph) ? "it has a custom operator" : "";
}

/// The entry's owner, with a charge that all mappings of that file share.
std::shared_ptr<const void> counted(const std::filesystem::path& file,
                                    const base::CacheEntry& entry) {
  struct Table {
    std::mutex mutex;
    std::map<std::filesystem::path, std::weak_ptr<base::Charge>> charges;
  };
  // Never destroyed, since a program may compile while it exits.
  static Table* const kTable = std::make_unique<Table>().release();
  std::size_t bytes = 0;
  for (const std::string_view part : entry.parts) bytes += part.size();
  const std::lock_guard lock(kTable->mutex);
  std::erase_if(kTable->charges, [](const auto& item) { return item.second.expired(); });
  std::weak_ptr<base::Charge>& known = kTable->charges[weakly_canonical(file)];
  std::shared_ptr<base::Charge> charge = known.lock();
  if (!charge)
    known = charge = std::make_shared<base::Charge>(base::Use::weights, share_of_mapping(bytes));
  using Both = std::pair<std::shared_ptr<base::Charge>, std::shared_ptr<const void>>;
  return std::make_shared<Both>(charge, entry.owner);
}

class Loader {
 public:
  Loader(const Source& source, const CompileOptions& options, const Compiler& compiler)
      : source_(source),
        options_(options),
        compiler_(compiler),
        folder_(options.cache_dir, options.cache_dir_bytes, ".plait-model") {}

  Loaded load(const std::vector<std::shared_ptr<const Device>>& devices) {
    stamp_ = stamp();
    content_ = try_content();
    if (!content_) return {source_.import(), {}, {.problem = "its files cannot be read whole"}};
    for (const auto& device : devices) {
      const Compiler compiler = compiler_.on(device);
      const std::string key = cache_key(*content_, options_, compiler.plugins(), device->name());
      loaded_.report.files.push_back(folder_.file_of(key));
      std::optional<Program> program = restore(compiler, key);
      if (!program) {
        onnx::Import model = source_.import();
        // The key, and the programs for other devices, are of the files as they were.
        if (stamp() != stamp_) return {std::move(model), {}, {.problem = "its files are changing"}};
        if (std::string obstacle = obstacle_of(model); !obstacle.empty())
          return {std::move(model), {}, {.problem = std::move(obstacle)}};
        program = save(compiler, key, std::move(model));
        // So that this process shares the weights too.
        if (device->plugin().restore != nullptr && loaded_.report.problem.empty()) {
          if (std::optional<Program> shared = restore(compiler, key)) {
            program = std::move(shared);
          } else {
            loaded_.report.problem = "its entry cannot be read back";
          }
        }
      }
      loaded_.programs.push_back(std::move(*program));
    }
    for (const std::filesystem::path& file : loaded_.report.files) {
      std::error_code ignored;
      if (loaded_.report.problem.empty() && !is_regular_file(file, ignored))
        loaded_.report.problem =
            base::str(file.string(), " was not kept; the limit may be too low");
    }
    return std::move(loaded_);
  }

 private:
  std::string stamp() const { return source_.file.empty() ? "" : onnx::model_stamp(source_.file); }

  /// The importer says better what is wrong with a file.
  std::optional<std::string> try_content() const {
    try {
      return source_.content();
    } catch (const base::Fault&) {
      return std::nullopt;
    }
  }

  std::optional<Program> restore(const Compiler& compiler, const std::string& key) {
    std::optional<base::CacheEntry> entry = folder_.find(key);
    if (!entry) return std::nullopt;
    try {
      entry->owner = counted(folder_.file_of(key), *entry);
      RecordReader record(std::move(*entry));
      onnx::Import model = record.model();
      Program program = compiler.restore(record);
      program.description.insert(
          0, base::str("From the cache: ", folder_.file_of(key).string(), "\n\n"));
      loaded_.model = std::move(model);
      return program;
    } catch (const std::exception&) {
      // These two need not be the entry's doing. If they are not, compiling meets them too.
      const base::Code code = base::current_fault().code();
      if (code != base::Code::out_of_memory &&
          (code != base::Code::unsupported || options_.fallback))
        folder_.remove(key);
      return std::nullopt;
    }
  }

  Program save(const Compiler& compiler, const std::string& key, onnx::Import model) {
    base::CacheFolder::Draft draft(folder_, key);
    RecordWriter record(draft, model);
    const ir::Graph ports = ports_of(model.graph);
    Program program = compiler.compile(std::move(model.graph), Compiler::Role::whole, &record);
    loaded_.model = std::move(model);
    loaded_.model.graph = ports;
    try {
      if (try_content() != content_) base::fail(base::Code::unavailable, "its files are changing");
      draft.publish();
    } catch (const base::Fault& fault) {
      loaded_.report.problem = fault.what();
    }
    return program;
  }

  const Source& source_;
  const CompileOptions& options_;
  const Compiler& compiler_;
  base::CacheFolder folder_;
  std::string stamp_;
  std::optional<std::string> content_;
  Loaded loaded_;
};

}  // namespace

Loaded load_through_cache(const Source& source, const CompileOptions& options,
                          const Compiler& compiler,
                          const std::vector<std::shared_ptr<const Device>>& devices) {
  return Loader(source, options, compiler).load(devices);
}

}  // namespace plait::core
