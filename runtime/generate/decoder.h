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

  /// Runs the steps as one woven group, on this thread.
  void run(std::span<DecoderStep> steps) const;

 private:
  /// `grown` is the step's cache, with room for the step.
  std::shared_ptr<core::Job> job_of(const DecoderStep& step, const Cache& grown) const;
  bool takes_several_tokens() const;

  Model model_;
  CacheLayout layout_;
  std::int64_t vocabulary_;
  std::int64_t chunk_ = 128;
};

}  // namespace plait::generate
