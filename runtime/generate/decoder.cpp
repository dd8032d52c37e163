#include "runtime/generate/decoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "graph/onnx/files/model_files.h"
#include "runtime/api/compiled_model.h"
#include "runtime/cache/cache_key.h"
#include "runtime/hub/hub.h"
#include "runtime/loader/operators.h"
#include "runtime/process/log.h"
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

namespace {

/// Asks whether a decoder takes several tokens in one step, in ways that rounding cannot answer.
/// Dynamic quantisation gives a step's tokens one scale, which moves the logits as much as a
/// missing mask does. It runs the plain model, since it reads the caches.
class PrefillProbe {
 public:
  PrefillProbe(const Model& model, const std::vector<CachePart>& parts, std::int64_t vocabulary)
      : model_(model), parts_(parts), vocabulary_(vocabulary) {}

  /// What goes wrong with several tokens; empty if nothing does.
  std::string fault() const {
    std::vector<Tensor> empty;
    empty.reserve(parts_.size());
    for (const CachePart& part : parts_) {
      empty.emplace_back(static_cast<DataType>(part.dtype),
                         Shape{1, 0, part.heads, part.head_size});
    }
    const State past = step(empty, tokens(0, kPast));
    const State all = step(past.cache, tokens(kPast, kLength));
    if (!is_causal(past, all)) return "a token sees later ones";
    if (!is_in_place(all)) return "a token is at the wrong position";
    if (!sees_the_past(all)) return "they do not see all of the past";
    return "";
  }

 private:
  static constexpr std::int64_t kPast = 8;
  static constexpr std::int64_t kLength = 40;
  /// The first layer's keys and values, which come before any attention.
  static constexpr std::size_t kFirstParts = 2;

  struct State {
    Tensor logits;
    std::vector<Tensor> cache;
  };

  std::vector<std::int64_t> tokens(std::int64_t begin, std::int64_t end) const {
    std::vector<std::int64_t> ids;
    for (std::int64_t i = begin; i < end; ++i) ids.push_back(i * 7919 % vocabulary_);
    return ids;
  }

  State step(const std::vector<Tensor>& cache, const std::vector<std::int64_t>& ids) const {
    Tensors inputs{{"input_ids", Tensor::copy(ids, {1, std::ssize(ids)})}};
    for (std::size_t i = 0; i < parts_.size(); ++i) inputs.set(parts_[i].past, cache[i]);
    const Tensors outputs = model_.infer(inputs);
    State state{outputs[0], {}};
    for (const CachePart& part : parts_) state.cache.push_back(outputs[part.present]);
    return state;
  }

  /// With another last token, a later layer has the same bits for the tokens before it. They may
  /// also change because the last one sets a scale, but few of them do.
  bool is_causal(const State& past, const State& all) const {
    constexpr std::int64_t kTries = 8;
    std::vector<std::int64_t> ids = tokens(kPast, kLength);
    std::vector<State> tried{all};
    for (std::int64_t attempt = 0; attempt < kTries; ++attempt) {
      ids.back() = ids[attempt];
      const State next = step(past.cache, ids);
      for (const State& other : tried) {
        for (std::size_t i = kFirstParts; i < parts_.size(); ++i) {
          const std::size_t bytes = (kLength - 1) * parts_[i].token_bytes();
          if (std::memcmp(next.cache[i].data(), other.cache[i].data(), bytes) == 0) return true;
        }
      }
      tried.push_back(next);
    }
    return false;
  }

  /// The first layer has for the last token what it has when that comes alone. Rounding to 8 bits
  /// moves it by a few hundredths of the way to another token, and a wrong position by half.
  bool is_in_place(const State& all) const {
    constexpr double kRounding = 0.15;
    std::vector<Tensor> before;
    before.reserve(parts_.size());
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      before.push_back(Tensor::wrap(all.cache[i].type(),
                                    {1, kLength - 1, parts_[i].heads, parts_[i].head_size},
                                    all.cache[i].data(), (kLength - 1) * parts_[i].token_bytes()));
    }
    const State alone = step(before, tokens(kLength - 1, kLength));
    for (std::size_t i = 0; i < kFirstParts; ++i) {
      const std::int64_t width = parts_[i].heads * parts_[i].head_size;
      double moved = 0;
      double apart = 0;
      for (std::int64_t at = (kLength - 1) * width; at < kLength * width; ++at) {
        const double expected = ir::load_real(parts_[i].dtype, alone.cache[i].data(), at);
        const auto from = [&](std::int64_t index) {
          return ir::load_real(parts_[i].dtype, all.cache[i].data(), index) - expected;
        };
        moved = std::hypot(moved, from(at));
        apart = std::hypot(apart, from(at - width));
      }
      if (std::isnan(moved) || moved > kRounding * apart) return false;
    }
    return true;
  }

  /// A mask that ignores the length of the past hides the end of it.
  bool sees_the_past(const State& all) const {
    const std::vector<std::int64_t> ids = tokens(kLength, kLength + 2);
    const State seen = step(all.cache, ids);
    std::vector<Tensor> erased;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      Tensor& part = erased.emplace_back(all.cache[i].type(), all.cache[i].shape());
      std::memcpy(part.data(), all.cache[i].data(), kPast * parts_[i].token_bytes());
    }
    const State other = step(erased, ids);
    return !std::ranges::equal(seen.logits.values<float>(), other.logits.values<float>());
  }

  const Model& model_;
  const std::vector<CachePart>& parts_;
  std::int64_t vocabulary_;
};

}  // namespace

/// A file for later tokens, or that branch of a merged one, may have been traced on one token, and
/// then has no causal mask.
bool Decoder::takes_several_tokens() const {
  const std::array<std::int64_t, 4> tokens{0, vocabulary_ / 5, vocabulary_ / 3, vocabulary_ / 2};
  const auto last_step = [&](std::initializer_list<std::size_t> counts) {
    Cache cache{std::ssize(tokens)};
    DecoderStep step;
    for (const std::size_t count : counts) {
      step = {std::span(tokens).subspan(cache.length, count), &cache, cache.capacity};
      run(step);
      if (step.error) throw Error(*step.error);
    }
    return step.logits;
  };
  const Tensor in_turn = last_step({1, 1, 1, 1});
  std::string fault;
  try {
    // Equal logits settle it at little cost, unless the model rounds its activations.
    constexpr float kRounding = 5e-3F;
    const Tensor at_once = last_step({1, 3});
    const auto [least, most] = std::ranges::minmax(in_turn.values<float>());
    const float tolerance = kRounding * (most - least);
    if (std::ranges::equal(at_once.values<float>(), in_turn.values<float>(),
                           [&](float a, float b) { return std::abs(a - b) <= tolerance; }))
      return true;
    fault = PrefillProbe(model_, layout_.parts(), vocabulary_).fault();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    fault = base::str("it fails: ", error.what());
  }
  if (fault.empty()) return true;
  core::warn(base::str("this model prefills one token at a time, which is slow. With several, ",
                       fault, ". Export it again with more than one token as the example")
                 .c_str());
  return false;
}

}  // namespace plait::generate
