#include "tests/plugins/cpu/harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <random>
#include <thread>

#include "graph/ir/text.h"
#include "plugins/cpu/lower/lower.h"
#include "plugins/sdk/executor/stream_executor.h"

namespace plait::cpu {
namespace {

constexpr int kThreads = 3;

using Buffer = std::vector<std::byte>;

/// One request's memory.
struct Job {
  Request symbols;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
};

std::int64_t element_count(const ir::Type& type, const Request& symbols) {
  return ir::evaluate(ir::product(type.shape), symbols);
}

Job make_job(const ir::Graph& graph, const Request& symbols) {
  std::minstd_rand generator(7);
  std::uniform_real_distribution<double> distribution(-1, 1);
  Job job{symbols};
  for (const ir::Port& port : graph.inputs) {
    const ir::Type& type = graph.type(port.value);
    const std::int64_t count = element_count(type, symbols);
    Buffer& buffer = job.inputs.emplace_back(count * ir::size_of(type.dtype));
    for (std::int64_t i = 0; i < count; ++i) {
      ir::store_real(type.dtype, buffer.data(), i,
                     distribution(generator) * (ir::is_float(type.dtype) ? 1 : 4));
    }
  }
  for (const ir::Port& port : graph.outputs) {
    const ir::Type& type = graph.type(port.value);
    job.outputs.emplace_back(element_count(type, symbols) * ir::size_of(type.dtype),
                             std::byte{0xff});
  }
  return job;
}

void run_on_threads(void* /*context*/, std::int64_t count,
                    void (*task)(void*, std::int64_t, std::int32_t), void* arg) {
  std::atomic<std::int64_t> next = 0;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (std::int64_t index = next++; index < count; index = next++) task(arg, index, thread);
    });
  }
}

void keep_message(PlaitStatus* status, std::int32_t /*code*/, const char* message) {
  *reinterpret_cast<std::string*>(status) = message != nullptr ? message : "";
}

/// Runs the jobs on one stream, in groups of `group_size`. Throws if one fails.
void execute(const sdk::Lowering& lowering, std::span<Job> jobs, std::size_t group_size,
             bool threaded) {
  const sdk::Plan plan(lowering, {.limits = {.rows = 512}});
  const PlaitHost host{.set_status = keep_message};
  const PlaitThreadPool pool{.threads = kThreads, .run = run_on_threads};
  const std::int32_t cancelled = 0;
  std::vector<std::string> errors(jobs.size());
  std::vector<std::vector<PlaitBuffer>> buffers(jobs.size());
  std::vector<PlaitMember> members(jobs.size());
  std::vector<const PlaitMember*> group;
  sdk::StreamExecutor stream(host, plan, sdk::ThreadPool(threaded ? &pool : nullptr));
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    for (Buffer& buffer : jobs[i].inputs) buffers[i].push_back({buffer.data()});
    for (Buffer& buffer : jobs[i].outputs) buffers[i].push_back({buffer.data()});
    members[i] = {.status = reinterpret_cast<PlaitStatus*>(&errors[i]),
                  .symbols = jobs[i].symbols.data(),
                  .inputs = buffers[i].data(),
                  .outputs = buffers[i].data() + jobs[i].inputs.size(),
                  .cancelled = &cancelled};
    group.push_back(&members[i]);
    if (group.size() == group_size) stream.run(std::exchange(group, {}), nullptr);
  }
  for (const std::string& error : errors) {
    if (!error.empty()) throw std::runtime_error(error);
  }
}

/// Expands the composites that `declined` picks, and those in their expansions.
template <class Declined>
ir::Graph expanded(ir::Graph graph, const Declined& declined) {
  while (std::ranges::any_of(graph.nodes,
                             [&](const ir::Node& node) { return declined(graph, node); })) {
    ir::rewrite(graph, [&](ir::Rewriter& b, const ir::Node& node) {
      return declined(b.graph(), node) ? std::optional(ir::expand(b, node)) : std::nullopt;
    });
  }
  return graph;
}

sdk::Lowering lower_for_reference(const ir::Graph& graph) {
  sdk::Lowering lowering(expanded(
      graph, [](const ir::Graph&, const ir::Node& node) { return ir::info(node.op).composite; }));
  for (const ir::Node& node : lowering.graph().nodes) lowering.add_reference(node);
  return lowering;
}

sdk::Lowering lower_for_cpu(const ir::Graph& graph, const std::set<std::string>& off = {},
                            std::int32_t precision = PLAIT_PRECISION_F32) {
  const auto declined = [](const ir::Graph& in, const ir::Node& node) {
    return !decline(in, node).empty();
  };
  const sdk::CompileSettings settings{
      kThreads, [&](const std::string& name) { return !off.contains(name); }, precision};
  ir::Graph prepared = expanded(graph, declined);
  prepare(prepared, settings);
  return lower(std::move(prepared), settings);
}

void expect_near(const Buffer& actual, const Buffer& expected, ir::DType dtype, double tolerance) {
  const auto count = static_cast<std::int64_t>(expected.size() / ir::size_of(dtype));
  double largest = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    largest = std::max(largest, std::abs(ir::load_real(dtype, expected.data(), i)));
  }
  for (std::int64_t i = 0; i < count; ++i) {
    ASSERT_NEAR(ir::load_real(dtype, actual.data(), i), ir::load_real(dtype, expected.data(), i),
                tolerance * largest)
        << "element " << i;
  }
}

Names check_at(std::int32_t precision, std::string_view text, const std::vector<Request>& requests,
               const std::set<std::string>& off) {
  SCOPED_TRACE(text);
  const ir::Graph graph = ir::parse(text);
  const sdk::Lowering lowering = lower_for_cpu(graph, off, precision);
  Names names;
  for (const sdk::LoweredStep& step : lowering.steps()) names.push_back(step.spec.kernel);

  std::vector<Job> expected;
  for (const Request& request : requests) expected.push_back(make_job(graph, request));
  std::vector<Job> alone = expected;
  std::vector<Job> together = expected;
  // oneDNN may sum in another order on another number of threads.
  const bool has_onednn = std::ranges::any_of(
      names, [](const std::string& name) { return name.starts_with("onednn"); });
  execute(lower_for_reference(graph), expected, 1, false);
  execute(lowering, alone, 1, has_onednn);
  execute(lowering, together, together.size(), true);

  for (std::size_t i = 0; i < requests.size(); ++i) {
    SCOPED_TRACE(testing::PrintToString(requests[i]));
    for (std::size_t j = 0; j < graph.outputs.size(); ++j) {
      expect_near(alone[i].outputs[j], expected[i].outputs[j],
                  graph.type(graph.outputs[j].value).dtype,
                  precision == PLAIT_PRECISION_F32 ? 1e-5 : 1e-2);
    }
    EXPECT_TRUE(together[i].outputs == alone[i].outputs);
  }
  return names;
}

}  // namespace

Names check(std::string_view text, const std::vector<Request>& requests,
            const std::set<std::string>& off) {
  return check_at(PLAIT_PRECISION_F32, text, requests, off);
}

Names check_rounded(std::int32_t precision, std::string_view text,
                    const std::vector<Request>& requests) {
  return check_at(precision, text, requests, {});
}

Names woven_steps(std::string_view text) {
  const sdk::Plan plan(lower_for_cpu(ir::parse(text)), {});
  Names names;
  for (const sdk::PlannedStep& step : plan.steps) {
    if (step.woven_axes > 0) names.push_back(step.kernel_name);
  }
  return names;
}

std::vector<float> run(std::string_view text, const std::vector<float>& input) {
  const ir::Graph graph = ir::parse(text);
  Job job = make_job(graph, {});
  std::memcpy(job.inputs[0].data(), input.data(), job.inputs[0].size());
  execute(lower_for_cpu(graph), {&job, 1}, 1, false);
  std::vector<float> output(job.outputs[0].size() / sizeof(float));
  std::memcpy(output.data(), job.outputs[0].data(), job.outputs[0].size());
  return output;
}

}  // namespace plait::cpu
