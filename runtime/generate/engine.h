// What the copies of the public handles share.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "plait/generate.h"
#include "runtime/generate/loop.h"

namespace plait::generate {

/// A `Generator`. Work in flight owns the loop too, so this is what closes it.
class Engine {
 public:
  Engine(Decoder decoder, GeneratorOptions options);
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  const Decoder& decoder() const { return *decoder_; }
  /// This process's. A forked child gets one of its own.
  Loop& loop() const;

  /// Checks a request, and hands it to the loop.
  std::shared_ptr<Sequence> start(std::vector<std::int64_t> prompt, GenerateOptions options) const;

 private:
  std::vector<LogitsProcessor> make_processors(const GenerateOptions& options) const;
  /// Checks the inputs, and finds what they cost.
  Encoding prepare_encoding(Tensors inputs) const;

  const GeneratorOptions options_;
  const std::shared_ptr<const Decoder> decoder_;
  /// Owned, unless it is inherited: a fork may have left its locks held, so it is never destroyed.
  mutable std::atomic<std::shared_ptr<Loop>*> loop_ = nullptr;
};

/// A `Generation`.
class Reader {
 public:
  Reader(std::shared_ptr<Engine> engine, std::shared_ptr<Sequence> sequence)
      : engine_(std::move(engine)), sequence_(std::move(sequence)) {}
  ~Reader();
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  Outlet& outlet() const;
  void cancel() const;
  std::int64_t cached_tokens() const { return sequence_->cached_tokens(); }

 private:
  bool is_inherited() const { return fork_depth_ != core::fork_depth(); }

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<Sequence> sequence_;
  const std::uint32_t fork_depth_ = core::fork_depth();
};

}  // namespace plait::generate
