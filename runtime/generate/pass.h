// Which sequences take part in a pass over the weights, and what it does to them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/generate/decoder.h"
#include "runtime/generate/sequence.h"

namespace plait::generate {

/// One woven group: of the decoder's steps, or else of the encoder.
class Pass {
 public:
  struct Member {
    Sequence* sequence = nullptr;
    std::shared_ptr<core::Job> job{};
    // Once it has ended.
    std::optional<Error> error{};
    /// Of the last token of its step. An encoder gives none.
    std::optional<Tensor> logits{};
  };

  /// Chooses among the sequences that have room in the cache, which are in order of priority. The
  /// encoder and the decoder take turns. It may have no members.
  Pass(const Decoder& decoder, KvCache& cache, std::span<Sequence* const> admitted,
       bool encoder_had_the_last);

  bool is_of_encoder() const { return is_of_encoder_; }
  std::span<Member> members() { return members_; }
  /// It is as urgent as its first member, and the others ride along.
  int priority() const { return members_[0].sequence->priority(); }
  core::ScheduledModel& model() const;

  /// Its jobs, which each call `on_done`. A member that gets none has its error.
  std::vector<std::shared_ptr<core::Job>> prepare(const core::Job::Callback& on_done);
  /// Once they have ended: gives each member its result.
  void collect();
  /// Then: whether a member has finished a prompt that others may have too.
  bool has_leader() const { return !leaders_.empty(); }
  /// Makes one of those a member that has taken the same step, if the cache has room.
  void offer_prompts(Sequence& waiting);

 private:
  void choose_encodings(std::span<Sequence* const> admitted);
  void choose_steps(std::span<Sequence* const> admitted);
  void collect(Member& member);

  const Decoder& decoder_;
  KvCache& cache_;
  bool is_of_encoder_ = false;
  std::vector<Member> members_;
  std::vector<Member> leaders_;
};

}  // namespace plait::generate
