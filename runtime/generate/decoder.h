#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "plait/core.h"
#include "runtime/generate/cache.h"
#include "runtime/loader/plugins.h"
#include "runtime/schedule/job.h"

namespace plait::generate {

/// A compiled decoder, with its encoder if it has one.
class Decoder {
 public:
  /// `model` is as in `Core::compile`.
  Decoder(const std::string& model, const CompileOptions& options, const core::Plugins& plugins);

  const Model& model() const { return model_; }
  /// May be null.
  const Model* encoder() const { return encoder_ ? &*encoder_ : nullptr; }
  std::int64_t vocabulary() const { return vocabulary_; }
  const CacheLayout& layout() const { return layout_; }
  /// The most tokens that one step may have.
  std::int64_t chunk() const { return chunk_; }

  // These give jobs for a woven group, or throw.

  /// Writes the tokens to the table's last page, which has room. Its first output is the last one's
  /// logits.
  std::shared_ptr<core::Job> step(std::span<const std::int64_t> tokens, const PagePool& pool,
                                  const PageTable& table, const Tensors& encoded,
                                  core::Job::Callback on_done) const;
  std::shared_ptr<core::Job> encode(const Tensors& inputs, core::Job::Callback on_done) const;
  /// The outputs of such a job, where steps can read them.
  Tensors encoded_by(const core::Job& job) const;

 private:
  Model model_;
  std::optional<Model> encoder_;
  CacheLayout layout_;
  /// Whether all of a step's inputs are copied to the device, so that it must not get the pool.
  bool copies_inputs_;
  std::int64_t vocabulary_;
  std::int64_t chunk_ = 1;
};

}  // namespace plait::generate
