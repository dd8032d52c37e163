#include "runtime/generate/pass.h"

#include <algorithm>

#include "runtime/api/compiled_model.h"
#include "runtime/process/status.h"

namespace plait::generate {
namespace {

/// The rows of prompts that a pass takes, while others are streaming and while none is.
constexpr std::int64_t kPromptRowsBesideStreams = 128;
constexpr std::int64_t kPromptRowsAlone = 512;

/// Whether the two may share pages, and agree in those tokens.
bool agree(const Prompt& a, const Prompt& b, std::int64_t begin, std::int64_t end) {
  return a.salt != nullptr && b.salt != nullptr && *a.salt == *b.salt &&
         end <= std::min(std::ssize(a.tokens), std::ssize(b.tokens)) &&
         std::equal(a.tokens.begin() + begin, a.tokens.begin() + end, b.tokens.begin() + begin);
}

/// Whether `leader` is writing the page that `other` needs next, and `other` will get it.
bool will_share(const Sequence& leader, const Sequence& other) {
  const std::int64_t begin = other.table.length;
  const std::int64_t page = begin / kPageTokens;
  if (begin % kPageTokens != 0 || !leader.is_in_prompt() ||
      leader.table.length / kPageTokens != page ||
      (page > 0 && leader.table.pages[page - 1] != other.table.pages[page - 1])) {
    return false;
  }
  const std::int64_t length = std::ssize(other.prompt().tokens);
  const std::int64_t end = std::min(begin + kPageTokens, length);
  return agree(leader.prompt(), other.prompt(), begin, end) &&
         (end < length || std::ssize(leader.prompt().tokens) == length);
}

}  // namespace

Pass::Pass(const Decoder& decoder, KvCache& cache, std::span<Sequence* const> admitted,
           bool encoder_had_the_last)
    : decoder_(decoder), cache_(cache) {
  if (encoder_had_the_last) choose_steps(admitted);
  if (members_.empty()) choose_encodings(admitted);
  if (members_.empty()) choose_steps(admitted);
}

void Pass::choose_encodings(std::span<Sequence* const> admitted) {
  double load = 0;
  for (Sequence* sequence : admitted) {
    if (!sequence->encoding.is_due()) continue;
    load += sequence->encoding.load;
    if (!members_.empty() && (load > 1 || members_.size() == core::kLargestGroup)) break;
    members_.push_back({sequence});
  }
  is_of_encoder_ = !members_.empty();
}

void Pass::choose_steps(std::span<Sequence* const> admitted) {
  std::int64_t prompt_rows = std::ranges::all_of(admitted, &Sequence::is_in_prompt)
                                 ? kPromptRowsAlone
                                 : kPromptRowsBesideStreams;
  for (Sequence* sequence : admitted) {
    if (members_.size() == core::kLargestGroup) break;
    if (sequence->encoding.is_due()) continue;
    if (sequence->is_in_prompt()) {
      const auto leads = [&](const Member& member) {
        return will_share(*member.sequence, *sequence);
      };
      if (prompt_rows <= 0 || std::ranges::any_of(members_, leads)) continue;
      prompt_rows -= std::ssize(sequence->next_tokens(decoder_.chunk()));
    }
    members_.push_back({sequence});
  }
}

core::ScheduledModel& Pass::model() const {
  return core::CompiledModel::scheduled(is_of_encoder_ ? *decoder_.encoder() : decoder_.model());
}

std::vector<std::shared_ptr<core::Job>> Pass::prepare(const core::Job::Callback& on_done) {
  const auto for_each_member = [&](const auto& action) {
    for (Member& member : members_) {
      try {
        if (!member.error) action(member, *member.sequence);
      } catch (...) {
        member.error = core::current_error();
      }
    }
  };
  // First for all, since the pool may move.
  if (!is_of_encoder_)
    for_each_member([&](Member&, Sequence& sequence) { cache_.make_room(sequence.table); });
  std::vector<std::shared_ptr<core::Job>> jobs;
  jobs.reserve(members_.size());
  for_each_member([&](Member& member, const Sequence& sequence) {
    member.job = is_of_encoder_
                     ? decoder_.encode(sequence.encoding.inputs, on_done)
                     : decoder_.step(sequence.next_tokens(decoder_.chunk()), cache_.pool(),
                                     sequence.table, sequence.encoding.outputs, on_done);
    member.job->work.priority = priority();
    jobs.push_back(member.job);
  });
  return jobs;
}

void Pass::collect() {
  for (Member& member : members_) {
    try {
      if (member.job) collect(member);
    } catch (...) {
      member.error = core::current_error();
    }
  }
}

void Pass::collect(Member& member) {
  const std::shared_ptr<core::Job> job = std::move(member.job);
  if (job->work.error) throw Error(*job->work.error);
  Sequence& sequence = *member.sequence;
  if (is_of_encoder_) {
    sequence.encoding.outputs = decoder_.encoded_by(*job);
    return;
  }
  const std::int64_t count = std::ssize(sequence.next_tokens(decoder_.chunk()));
  const Prompt prompt = sequence.prompt();
  cache_.append(sequence.table, count, prompt);
  sequence.count_step(count);
  member.logits = job->work.outputs[0];
  if (prompt.salt != nullptr && sequence.table.length == std::ssize(prompt.tokens))
    leaders_.push_back(member);
}

void Pass::offer_prompts(Sequence& waiting) {
  const Prompt prompt = waiting.prompt();
  const auto leader = std::ranges::find_if(leaders_, [&](const Member& member) {
    const std::int64_t length = std::ssize(prompt.tokens);
    return member.sequence->table.length == length &&
           agree(member.sequence->prompt(), prompt, 0, length);
  });
  if (leader == leaders_.end() || !waiting.is_in_prompt() || cache_.is_full() ||
      std::ranges::count(members_, &waiting, &Member::sequence) > 0) {
    return;
  }
  Member& member = members_.emplace_back(Member{&waiting});
  try {
    // Sampling changes them.
    member.logits = Tensor::copy(leader->logits->values<float>(), leader->logits->shape());
    cache_.fork(waiting.table, leader->sequence->table, prompt.is_kept);
  } catch (...) {
    member.error = core::current_error();
  }
}

}  // namespace plait::generate
