// The SDK as a host sees it, through the C ABI alone.
#include <gmock/gmock.h>

#include <deque>

#include "graph/ir/text.h"
#include "plugins/sdk/backend/backend.h"
#include "plugins/sdk/backend/graph_view.h"
#include "plugins/sdk/executor/plan.h"

struct PlaitStatus {
  std::int32_t code = -1;
  std::string message;
};

namespace plait::sdk {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Lowering lower(ir::Graph graph, const CompileSettings& /*settings*/ = {}) {
  Lowering lowering(std::move(graph));
  for (const ir::Node& node : lowering.graph().nodes) lowering.add_reference(node);
  return lowering;
}

constexpr PlaitHost kHost{sizeof(PlaitHost), nullptr, PLAIT_ABI_VERSION,
                          [](PlaitStatus* status, std::int32_t code, const char* message) {
                            *status = {code, message != nullptr ? message : ""};
                          }};

/// A request to a graph whose inputs and one output are vectors or matrices.
struct Call {
  std::vector<std::int64_t> symbols;
  std::vector<void*> inputs;
  std::vector<void*> outputs;

  std::int32_t cancelled = 0;
  PlaitStatus status;
};

class Abi : public testing::Test {
 protected:
  void compile(const std::string& text) {
    graph_ = ir::parse(text);
    const GraphView view(graph_);
    PlaitStatus status;
    PlaitCompileArgs args{
        .size = sizeof(args),
        .status = &status,
        .device = device_,
        .graph = view.get(),
        .threads = 1,

        .take_constant = [](void*, std::size_t) { return PlaitHold{nullptr, [](void*) {}}; },
        .pass_enabled = [](void*, const char*) { return 1; }};
    plugin_.compile(&args);
    ASSERT_EQ(status.message, "");
    program_ = args.program;
    for (PlaitStream*& stream : streams_) {
      PlaitCreateStreamArgs create{.size = sizeof(create), .status = &status, .program = program_};
      plugin_.create_stream(&create);
      stream = create.stream;
    }
  }

  /// Returns how many times a step ran.
  int submit(const std::vector<Call*>& group, int stream = 0) {
    std::deque<std::vector<PlaitBuffer>> buffers;
    const auto on_host = [&](const std::vector<void*>& addresses) {
      auto& list = buffers.emplace_back();
      for (void* address : addresses) list.push_back({address, 0, PLAIT_MEMORY_HOST});
      return list.data();
    };
    std::deque<PlaitMember> members;
    std::vector<const PlaitMember*> pointers;
    for (Call* call : group) {
      members.push_back({sizeof(PlaitMember), nullptr, &call->status, call->symbols.data(),
                         on_host(call->inputs), on_host(call->outputs), &call->cancelled});
      pointers.push_back(&members.back());
    }
    int launches = 0;
    const PlaitTracer tracer{
        sizeof(PlaitTracer), &launches,
        [](void* count, std::size_t, std::int64_t, double) { ++*static_cast<int*>(count); }};
    PlaitSubmitArgs args{sizeof(args),    nullptr,         streams_[stream],
                         pointers.size(), pointers.data(), &tracer};
    plugin_.submit(&args);
    return launches;
  }

  void TearDown() override {
    for (PlaitStream* stream : streams_) plugin_.release_stream(stream);
    plugin_.release_program(program_);
    plugin_.release_device(device_);
  }

  const PlaitPlugin& plugin_ = *export_plugin(&kHost, {});
  PlaitDevice* device_ = open_backend({.lower = lower});
  ir::Graph graph_;
  PlaitProgram* program_ = nullptr;
  std::array<PlaitStream*, 2> streams_{};
};

constexpr const char* kLookUp = R"(
    input %ids: i64[n]  constant %table: f32[3, 2] = [1, 2, 3, 4, 5, 6]  constant %w: f32[2, 1] = [10, 1]
    %rows = gather(%table, %ids) {axis = 0}  %y = matmul(%rows, %w)  output %y)";

TEST_F(Abi, ARowWiseStepRunsOnceForAGroupOfDifferentShapes) {
  compile(kLookUp);
  std::vector<std::int64_t> first_ids{2};
  std::vector<std::int64_t> second_ids{0, 1, 0};
  std::vector<float> first_out(1);
  std::vector<float> second_out(3);
  Call first{{1}, {first_ids.data()}, {first_out.data()}};
  Call empty{{0}, {nullptr}, {nullptr}};
  Call second{{3}, {second_ids.data()}, {second_out.data()}};
  EXPECT_EQ(submit({&first, &empty, &second}), 3) << "two gathers and one matmul";
  EXPECT_THAT(first_out, ElementsAre(56));
  EXPECT_THAT(second_out, ElementsAre(12, 34, 12));
  EXPECT_EQ(empty.status.code, PLAIT_OK);
}

TEST_F(Abi, AMemberThatFailsOrIsCancelledLeavesTheOthersAlone) {
  compile(kLookUp);
  std::int64_t bad_id = 7;
  std::int64_t good_id = 1;
  std::array<float, 3> out{};
  Call bad{{1}, {&bad_id}, {out.data()}};
  Call cancelled{{1}, {&good_id}, {&out[1]}, 1};
  Call good{{1}, {&good_id}, {&out[2]}};
  submit({&bad, &cancelled, &good});
  EXPECT_EQ(bad.status.code, PLAIT_INVALID_ARGUMENT);
  EXPECT_THAT(bad.status.message, HasSubstr("7"));
  EXPECT_EQ(cancelled.status.code, PLAIT_CANCELLED);
  EXPECT_EQ(good.status.code, PLAIT_OK);
  EXPECT_THAT(out, ElementsAre(0, 0, 34));
}

TEST(GraphView, CarriesAGraphUnchanged) {
  const ir::Graph graph = ir::parse(R"(input %in0: f32[n, w]  constant %zero: f32[] = 0
      %p = pad(%in0, %zero) {before = [0, div(w + 1, 2)], after = [min(n, 3), 0], mode = "constant"}
      %out0 = layer_norm(%p) {axis = 1, epsilon = 0.5}  output %out0)");
  const GraphView view(graph);
  const ir::Graph read = read_graph(
      *view.get(), [&](std::size_t value) { return graph.values[value].data; },
      [](std::size_t) { FAIL(); });
  EXPECT_EQ(ir::to_text(read), ir::to_text(graph));
}

TEST(MemoryPlan, AChainOfAnyLengthNeedsTwoBuffers) {
  std::string text = "input %0: f32[n, 8]";
  for (int i = 1; i <= 20; ++i)
    text += " %" + std::to_string(i) + " = neg(%" + std::to_string(i - 1) + ")";
  const Lowering lowering = lower(ir::parse(text + " output %20"));
  EXPECT_EQ(Plan(lowering, {}).lone.slots.size(), 2);
  EXPECT_EQ(Plan(lowering, {.reuse_memory = false}).lone.slots.size(), 19);
}

TEST(Memory, AnOutputLendsItsMemoryUntilItIsWritten) {
  const auto slots = [](const std::string& last) {
    const std::string text = "input %x: f32[n] %a = neg(%x) %b = exp(%a) %y = ";
    return Plan(lower(ir::parse(text + last + " output %y")), {}).lone.slots.size();
  };
  EXPECT_EQ(slots("neg(%b)"), 1);
  EXPECT_EQ(slots("add(%a, %b)"), 2);
  EXPECT_EQ(slots(R"(cast(%b) {to = "i32"})"), 2);
}

TEST(Weaving, NeedsRowsOfOneWidthAndNoBroadcastOverThem) {
  const auto woven_axes = [](const std::string& text) {
    return Plan(lower(ir::parse(text + " output %y")), {}).steps.back().woven_axes;
  };
  EXPECT_EQ(woven_axes("input %x: f32[n, s, 4] constant %c: f32[4] = 1 %y = add(%x, %c)"), 2);
  EXPECT_EQ(woven_axes("input %x: f32[4, s] constant %c: f32[4, 1] = 1 %y = add(%x, %c)"), 0);
  EXPECT_EQ(woven_axes("input %x: f32[n, s, 4] input %z: f32[1, s, 4] %y = add(%x, %z)"), 0);
  EXPECT_EQ(woven_axes("input %x: f32[4, 4] input %z: f32[4] %y = add(%x, %z)"), 0);
  EXPECT_EQ(woven_axes("input %x: f32[n, 4] input %z: f32[4, 4] %y = matmul(%x, %z)"), 0);
}

}  // namespace
}  // namespace plait::sdk
