#include "runtime/generate/decoder.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/onnx/files/model_files.h"
#include "runtime/api/compiled_model.h"
#include "runtime/cache/cache_key.h"
#include "runtime/hub/hub.h"
#include "runtime/loader/operators.h"
#include "runtime/schedule/scheduler.h"

namespace plait::generate {
namespace {

void check(const CompileOptions& options) {
  if (options.device.find(',') != std::string::npos) {
    base::fail(base::Code::invalid_argument, "a generator runs on one device, not on '",
               options.device, "': make one for each");
  }
  for (const auto& [name, is_set] :
       {std::pair("streams", options.streams != 0 && options.streams != 1),
        std::pair("queue_limit", options.queue_limit != CompileOptions().queue_limit),
        std::pair("group_wait", options.group_wait.count() != 0),
        std::pair("dimensions", !options.dimensions.empty()),
        std::pair("outputs", !options.outputs.empty())}) {
    if (is_set) base::fail(base::Code::invalid_argument, "a generator cannot use compile.", name);
  }
}

Model compile(const std::string& model, CompileOptions options, const core::Plugins& plugins) {
  check(options);
  // A wrong device is reported before any download.
  plugins.open(options.device);
  options.hint = Hint::throughput;
  options.streams = 1;
  const std::filesystem::path file = hub::resolve(model);
  // The same file is another graph as a decoder than as a plain model.
  return core::compile_source(
      {[&] { return "decoder " + onnx::model_checksum(file); },
       [&] { return import_decoder(file, core::custom_operators(plugins)); }, file},
      options, plugins);
}

}  // namespace

Decoder::Decoder(const std::string& model, const CompileOptions& options,
                 const core::Plugins& plugins)
    : model_(compile(model, options, plugins)),
      layout_(cache_parts(model_), plugins.open(options.device)),
      vocabulary_(model_.outputs()[0].shape[2].size) {
  if (!takes_several_tokens()) chunk_ = 1;
}

std::shared_ptr<core::Job> Decoder::job_of(const DecoderStep& step,
                                           core::Job::Callback on_done) const {
  const Cache& grown = step.grown;
  const std::int64_t count = std::ssize(step.tokens);
  // Where the cache has new memory, the model's own appending moves the past there.
  std::vector<Tensor> pasts = layout_.views(grown.length > 0 ? *step.cache : grown, grown.length);
  std::vector<Tensor> presents = layout_.views(grown, grown.length + count);
  std::vector<NamedTensor> inputs{{"input_ids", Tensor::wrap(step.tokens, {1, count})}};
  std::vector<NamedTensor> buffers;
  for (std::size_t i = 0; i < pasts.size(); ++i) {
    inputs.push_back({layout_.parts()[i].past, std::move(pasts[i])});
    buffers.push_back({layout_.parts()[i].present, std::move(presents[i])});
  }
  std::shared_ptr<core::Job> job = core::CompiledModel::scheduled(model_).prepare(
      Tensors(std::move(inputs)), Tensors(std::move(buffers)), std::move(on_done),
      /*overlap=*/true);
  core::Work& work = job->work;
  if (work.error) throw Error(*work.error);
  // The loop has chosen the group, and its caches would wait for it.
  work.load = 0;
  work.waits_for = core::Work::WaitsFor::requests;
  const std::int64_t held = step.cache->memory ? layout_.footprint(*step.cache, grown.length) : 0;
  const auto added =
      static_cast<std::size_t>(layout_.footprint(grown, grown.length + count) - held);
  if (layout_.budget() == &core::Budget::host()) work.need.outputs += added * layout_.token_bytes();
  return job;
}

std::vector<std::shared_ptr<core::Job>> Decoder::prepare(std::span<DecoderStep> steps, int priority,
                                                         const core::Job::Callback& on_done) const {
  std::vector<std::shared_ptr<core::Job>> jobs;
  jobs.reserve(steps.size());
  for (DecoderStep& step : steps) {
    try {
      step.grown = layout_.with_room(*step.cache, step.room);
      step.job = jobs.emplace_back(job_of(step, on_done));
      step.job->work.priority = priority;
    } catch (...) {
      step.error = core::current_error();
    }
  }
  return jobs;
}

void Decoder::enqueue(core::Jobs jobs) const {
  if (!core::Scheduler::instance().enqueue(core::CompiledModel::scheduled(model_), jobs, true))
    throw Error(*jobs[0]->work.error);
}

void Decoder::hurry(int priority) const {
  core::Scheduler::instance().hurry(core::CompiledModel::scheduled(model_), priority);
}

void Decoder::collect(std::span<DecoderStep> steps) {
  for (DecoderStep& step : steps) {
    const std::shared_ptr<core::Job> job = std::move(step.job);
    Cache grown = std::move(step.grown);
    if (job) step.error = job->work.error;
    if (step.error) continue;
    step.logits = job->work.outputs[0];
    grown.length += std::ssize(step.tokens);
    *step.cache = std::move(grown);
  }
}

void Decoder::run(DecoderStep& step) const {
  const std::vector<std::shared_ptr<core::Job>> jobs = prepare({&step, 1}, 0, nullptr);
  if (!jobs.empty())
    core::Scheduler::instance().run_together(core::CompiledModel::scheduled(model_), jobs);
  collect({&step, 1});
}

/// A file for later tokens, or that branch of a merged one, may have been traced on one token, and
/// then has no causal mask.
bool Decoder::takes_several_tokens() const {
  const std::array<std::int64_t, 3> tokens{0, vocabulary_ / 3, vocabulary_ / 2};
  Cache at_once{std::ssize(tokens)};
  Cache in_turn = at_once;
  DecoderStep whole{tokens, &at_once, at_once.capacity};
  run(whole);
  if (whole.error && whole.error->code() == ErrorCode::out_of_memory) throw Error(*whole.error);
  if (whole.error) return false;
  DecoderStep last;
  for (const std::int64_t& token : tokens) {
    last = {{&token, 1}, &in_turn, in_turn.capacity};
    run(last);
    if (last.error) throw Error(*last.error);
  }
  // Any doubt costs speed only.
  constexpr float kRounding = 5e-3F;
  const std::span<const float> expected = last.logits.values<float>();
  const auto [least, most] = std::ranges::minmax(expected);
  const float tolerance = kRounding * (most - least);
  return std::ranges::equal(whole.logits.values<float>(), expected,
                            [&](float a, float b) { return std::abs(a - b) <= tolerance; });
}

}  // namespace plait::generate
