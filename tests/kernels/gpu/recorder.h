#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ir/text.h"
#include "graph/passes/passes.h"
#include "kernels/reference/evaluate.h"
#include "plugins/gpu/lower/lower.h"

namespace plait::gpu {

inline constexpr Traits kGpu{.compute_units = 2, .has_f64 = true};

/// A device that only keeps what it is given.
class Recorder : public Builder {
 public:
  struct Text : Program {
    explicit Text(Source given) : source(std::move(given)) {}
    Source source;
  };

  explicit Recorder(const Traits& traits = kGpu) : traits_(traits) {}

  const Traits& traits() const override { return traits_; }
  std::shared_ptr<const Program> build(const Source& source) override {
    if (bodies_.insert(source.body).second) sources.push_back(source);
    return std::make_shared<Text>(source);
  }
  ir::Bytes upload(std::span<const std::byte> bytes) override {
    uploads.emplace_back(bytes.begin(), bytes.end());
    return base::allocate(0);
  }

  /// Lowers a graph as the core would have it done. Nothing if a primitive is declined.
  std::optional<sdk::Lowering> compile(std::string_view text,
                                       std::int32_t precision = PLAIT_PRECISION_F32) {
    const ir::PassEnabled all = [](const std::string&) { return true; };
    ir::Graph graph = ir::parse(text);
    ir::optimise(graph, all, reference::evaluate);
    ir::rewrite(graph, [&](ir::Rewriter& b, const ir::Node& node) {
      const bool expands =
          ir::info(node.op).composite && !decline(traits_, b.graph(), node).empty();
      return expands ? std::optional(ir::expand(b, node)) : std::nullopt;
    });
    for (const ir::Node& node : graph.nodes) {
      if (!decline(traits_, graph, node).empty()) return std::nullopt;
    }
    return lower(std::move(graph), {.pass_enabled = all, .precision = precision}, *this);
  }

  /// Each once.
  std::vector<Source> sources;
  std::vector<std::vector<std::byte>> uploads;

 private:
  Traits traits_;
  std::set<std::string> bodies_;
};

}  // namespace plait::gpu
