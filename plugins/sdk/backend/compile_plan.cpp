// A saved plan is the back end's `SavedParts`, the constants that it has not taken, and last an
// archive of the settings and the prepared graph. Restoring lowers that graph again, which is
// quick.
#include "plugins/sdk/backend/compile_plan.h"

#include <map>

#include "base/fault.h"
#include "graph/ir/archive.h"
#include "plugins/sdk/backend/graph_view.h"

namespace plait::sdk {
namespace {

/// The answers of `CompileSettings::pass_enabled`.
using Passes = std::map<std::string, bool>;

std::unique_ptr<Plan> plan_of(const Lowering& lowering, const Backend& backend,
                              const ir::PassEnabled& enabled, SharedWeights shared = {}) {
  GroupLimits limits = backend.limits;
  if (!enabled("weave")) limits.rows = 0;
  return std::make_unique<Plan>(
      lowering, PlanOptions{limits, enabled("reuse-memory"), backend.memory.get(), shared});
}

/// `prepared` is the graph that `lowering` started from.
void save(const PlaitCompileArgs& args, const ir::Graph& prepared, const Lowering& lowering,
          const SavedParts& saved, const Passes& passes) {
  for (const auto& [data, bytes] : saved.parts()) args.save(args.context, data.get(), bytes);
  std::int64_t count = std::ssize(saved.parts());
  ir::ArchiveWriter archive;
  archive.number(count);

  archive.number(args.precision);
  archive.list(passes, [&](const auto& pass) {
    archive.text(pass.first);
    archive.number(pass.second);
  });
  archive.graph(prepared, [&](ir::ValueId id, std::span<const std::byte> elements) {
    if (!lowering.graph().is_constant(id)) return std::int64_t{-1};
    args.save(args.context, elements.data(), elements.size());
    return count++;
  });
  args.save(args.context, archive.bytes().data(), archive.bytes().size());
}

}  // namespace

std::unique_ptr<Plan> compile_plan(const Backend& backend, const PlaitCompileArgs& args) {
  const auto take = [&](std::size_t value) {
    return held(args.graph->values[value]->data, args.take_constant(args.context, value));
  };
  ir::Graph graph = read_graph(*args.graph, take, [&](std::size_t node) {
    base::fail(base::Code::unsupported, "the plugin does not know ", args.graph->nodes[node]->op);
  });
  Passes passes;
  const auto enabled = [&](const std::string& name) {
    return passes[name] = args.pass_enabled(args.context, name.c_str()) != 0;
  };
  SavedParts saved;
  const bool saving = args.save != nullptr;
  const CompileSettings settings{args.threads, enabled, args.precision, saving ? &saved : nullptr,
                                 SharedWeights(args.next)};
  if (backend.prepare != nullptr) backend.prepare(graph, settings);
  const ir::Graph prepared = saving ? ir::outline(graph) : ir::Graph();
  const Lowering lowering = backend.lower(std::move(graph), settings);
  auto plan = plan_of(lowering, backend, enabled, settings.shared);
  if (saving) save(args, prepared, lowering, saved, passes);
  return plan;
}

std::unique_ptr<Plan> restore_plan(const Backend& backend, const PlaitRestoreArgs& args) {
  const ir::Bytes owner = held(nullptr, args.hold);
  std::vector<SavedParts::Part> parts;
  for (const auto& [data, bytes] : std::span(args.parts, args.part_count))
    parts.push_back({{owner, static_cast<const std::byte*>(data)}, bytes});
  ir::ArchiveReader archive(
      {reinterpret_cast<const char*>(parts.back().data.get()), parts.back().bytes});
  SavedParts saved({parts.begin(), parts.begin() + archive.number()});

  const auto precision = static_cast<std::int32_t>(archive.number());
  const auto listed =
      archive.list([&] { return Passes::value_type{archive.text(), archive.number() != 0}; });
  const Passes passes(listed.begin(), listed.end());
  const auto enabled = [&](const std::string& name) { return passes.at(name); };
  ir::Graph graph = archive.graph([&](std::int64_t number) { return parts.at(number).data; });
  return plan_of(backend.lower(std::move(graph), {args.threads, enabled, precision, &saved}),
                 backend, enabled);
}

}  // namespace plait::sdk
