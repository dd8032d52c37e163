#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "plait/core.h"
#include "plait/error.h"
#include "runtime/generate/cache.h"
#include "runtime/generate/decoder_graph.h"
#include "runtime/loader/plugins.h"
#include "runtime/schedule/job.h"

namespace plait::generate {

/// Adds some tokens to a cache. It gets the last one's logits, or an error and no change.
struct DecoderStep {
  std::span<const std::int64_t> tokens;
  Cache* cache = nullptr;
  /// How many tokens the cache is known to need room for: at least its own and these.
  std::int64_t room = 0;
  Tensor logits{};
  std::optional<Error> error{};
  /// While it is in flight: its job, and its cache with room for it.
  std::shared_ptr<core::Job> job{};
  Cache grown{};
};

/// A compiled decoder.
class Decoder {
 public:
  /// `model` is as in `Core::compile`.
  Decoder(const std::string& model, const CompileOptions& options, const core::Plugins& plugins);

  const Model& model() const { return model_; }
  std::int64_t vocabulary() const { return vocabulary_; }
  const CacheLayout& layout() const { return layout_; }
  /// The most tokens that one step may have.
  std::int64_t chunk() const { return chunk_; }

  /// The jobs of a woven group, which each call `on_done`. A step that gets none has its error.
  std::vector<std::shared_ptr<core::Job>> prepare(std::span<DecoderStep> steps, int priority,
                                                  const core::Job::Callback& on_done) const;
  /// Gives them to the scheduler. If it throws, none will call back.
  void enqueue(core::Jobs jobs) const;
  /// As `Scheduler::hurry`.
  void hurry(int priority) const;
  /// Once the jobs have ended: gives each step its result.
  static void collect(std::span<DecoderStep> steps);

 private:
  std::shared_ptr<core::Job> job_of(const DecoderStep& step, core::Job::Callback on_done) const;
  /// On this thread.
  void run(DecoderStep& step) const;
  bool takes_several_tokens() const;

  Model model_;
  CacheLayout layout_;
  std::int64_t vocabulary_;
  std::int64_t chunk_ = 128;
};

}  // namespace plait::generate
