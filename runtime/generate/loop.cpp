#include "runtime/generate/loop.h"

#include <algorithm>
#include <utility>

#include "runtime/process/status.h"
#include "runtime/schedule/scheduler.h"

namespace plait::generate {
namespace {

/// The rows of prompts that a pass takes, while others are streaming and while none is.
constexpr std::int64_t kPromptRowsBesideStreams = 128;
constexpr std::int64_t kPromptRowsAlone = 512;
constexpr std::size_t kMostProcessorThreads = 64;
/// Nothing announces that another generator has freed its caches.
constexpr std::chrono::milliseconds kLookForMemory{10};

}  // namespace

Loop::Loop(std::shared_ptr<const Decoder> decoder, std::size_t kv_cache_bytes, int queue_limit)
    : decoder_(std::move(decoder)),
      token_budget_(static_cast<std::int64_t>(std::min<std::size_t>(
          kv_cache_bytes / decoder_->layout().token_bytes(), std::size_t{1} << 40))),
      queue_limit_(static_cast<std::size_t>(queue_limit)),
      charge_(base::Use::caches, 0, decoder_->layout().budget()) {}

void Loop::add(std::shared_ptr<Sequence> sequence) {
  const Lock lock(mutex_);
  const auto is_unfinished = [](const Entry& entry) {
    return !entry.sequence->outlet().has_ended();
  };
  if (entries_.size() >= queue_limit_ &&
      std::cmp_greater_equal(std::ranges::count_if(entries_, is_unfinished), queue_limit_)) {
    base::fail(base::Code::queue_full, "the queue is full: its limit is ", queue_limit_,
               " requests");
  }
  activate();
  if (jobs_left_ > 0 && sequence->priority() > members_[0]->sequence->priority())
    decoder_->hurry(sequence->priority());
  const auto place = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.sequence->priority() < sequence->priority();
  });
  entries_.insert(place, {std::move(sequence)});
}

void Loop::activate() {
  has_news_ = true;
  changed_.notify_all();
  if (is_active_) return;
  core::Scheduler::instance().post([self = shared_from_this()] {
    Lock lock(self->mutex_);
    self->go_on(lock);
  });
  is_active_ = true;
}

void Loop::wake() {
  const Lock lock(mutex_);
  for (std::size_t i = 0; jobs_left_ > 0 && i < members_.size(); ++i) {
    if (steps_[i].job && members_[i]->sequence->outlet().has_ended())
      steps_[i].job->mark_cancelled();
  }
  try {
    activate();
  } catch (const std::exception&) {
    return;  // The next request drops them.
  }
}

void Loop::close() {
  Lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
  const auto is_quiet = [&] { return !is_active_ && processor_threads_ == 0; };
  if (!is_quiet() && !core::may_join_threads()) {
    exit_delay_.emplace();
    return;
  }
  changed_.wait(lock, is_quiet);
  // A thread of the pool may hold this loop a moment longer, but not the model or the user's code.
  const std::list<Entry> entries = std::exchange(entries_, {});
  const std::shared_ptr<const Decoder> decoder = std::move(decoder_);
  charge_.force(0);
  lock.unlock();
}

void Loop::go_on(Lock& lock) {
  const auto is_due_back = [](const Entry& entry) { return entry.is_away && !entry.is_slow; };
  const auto all_are_back = [&] { return closed_ || std::ranges::none_of(entries_, is_due_back); };
  while (!closed_ && (has_news_ || lacks_memory_)) {
    if (!has_news_ || !all_are_back()) core::Scheduler::instance().leave_core();
    changed_.wait_for(lock, kLookForMemory, [&] { return closed_ || has_news_; });
    if (!changed_.wait_for(lock, patience_, all_are_back)) {
      for (Entry& entry : entries_) entry.is_slow = entry.is_slow || entry.is_away;
    }
    if (closed_) break;
    has_news_ = false;
    try {
      drop_ended(lock);
      if (start_pass(lock)) return;
    } catch (...) {
      if (!lock) lock.lock();
      fail_all(core::current_error(), lock);
    }
  }
  set_starved(false);
  is_active_ = false;
  changed_.notify_all();
}

void Loop::fail_all(const Error& error, Lock& lock) {
  steps_.clear();
  jobs_left_ = 0;
  for (Entry& entry : entries_) {
    lock.unlock();
    entry.sequence->outlet().fail(error);
    lock.lock();
  }
  has_news_ = true;
}

void Loop::drop_ended(Lock& lock) {
  std::list<Entry> ended;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (!entry->is_away && entry->sequence->outlet().has_ended())
      ended.splice(ended.end(), entries_, entry);
  }
  if (ended.empty()) return;
  // That runs the destructors of the user's processors.
  lock.unlock();
  for (Entry& entry : ended) entry.sequence->drop_cache();
  ended.clear();
  lock.lock();
}

/// The budget goes to the sequences in order. The rest wait, without their caches.
std::vector<Loop::Entry*> Loop::choose_members() {
  const CacheLayout& layout = decoder_->layout();
  std::vector<Entry*> admitted;
  std::int64_t wanted = 0;
  const std::int64_t in_memory = layout.tokens_in_budget(charge_.bytes());
  const std::int64_t budget = std::min(token_budget_, in_memory);
  std::int64_t spare = budget;
  lacks_memory_ = false;
  for (Entry& entry : entries_) {
    Sequence& sequence = *entry.sequence;
    if (!entry.is_away) entry.footprint = layout.footprint(sequence.cache(), sequence.length());
    if (!entry.is_away && !sequence.cache().memory &&
        (layout.bytes_in_use() >= entry.crowded_at ||
         layout.is_awaited(entry.footprint, is_starved_))) {
      lacks_memory_ = true;
      continue;
    }
    wanted += entry.footprint;
    if (wanted <= budget) spare -= entry.footprint;
    if (entry.is_away) continue;
    if (wanted <= budget) {
      admitted.push_back(&entry);
    } else {
      sequence.drop_cache();
    }
  }
  lacks_memory_ = lacks_memory_ || wanted > in_memory;
  set_starved(wanted > in_memory && spare == budget);
  const auto is_in_prompt = [](const Entry* entry) { return entry->sequence->is_in_prompt(); };
  std::int64_t prompt_rows =
      std::ranges::all_of(admitted, is_in_prompt) ? kPromptRowsAlone : kPromptRowsBesideStreams;
  std::vector<Entry*> members;
  for (Entry* entry : admitted) {
    if (members.size() == core::kLargestGroup) break;
    if (is_in_prompt(entry)) {
      if (prompt_rows <= 0) continue;
      prompt_rows -= std::ssize(entry->sequence->next_step(decoder_->chunk()).tokens);
    }
    // A cache that moves keeps its old room for that pass. Only one may exceed the budget by it.
    if (const std::int64_t room = entry->sequence->cache().room;
        room > 0 && room < entry->footprint) {
      if (spare < 0) continue;
      spare -= room;
    }
    members.push_back(entry);
  }
  return members;
}

void Loop::set_starved(bool is_starved) {
  if (std::exchange(is_starved_, is_starved) != is_starved)
    decoder_->layout().budget()->starved_generators += is_starved ? 1 : -1;
}

void Loop::count_caches() {
  std::int64_t tokens = 0;
  for (const Entry& entry : entries_) {
    const Cache& cache = entry.sequence->cache();
    if (cache.memory) tokens += decoder_->layout().footprint(cache, cache.length);
  }
  charge_.force(decoder_->layout().token_bytes() * static_cast<std::size_t>(tokens));
}

bool Loop::start_pass(Lock& lock) {
  members_ = choose_members();
  count_caches();
  if (members_.empty()) {
    // Models that were loaded since may have left it no room at all.
    Entry* first = entries_.empty() ? nullptr : &entries_.front();
    const std::optional<Error> error = first != nullptr && !first->is_away
                                           ? decoder_->layout().refusal(first->footprint)
                                           : std::nullopt;
    if (!error) return false;
    lock.unlock();
    first->sequence->outlet().fail(*error);
    lock.lock();
    has_news_ = true;
    return false;
  }
  for (const Entry* entry : members_)
    steps_.push_back(entry->sequence->next_step(decoder_->chunk()));
  // The pass is as urgent as its first member, and the others ride along.
  const int priority = members_[0]->sequence->priority();
  lock.unlock();
  const std::vector<std::shared_ptr<core::Job>> jobs = decoder_->prepare(
      steps_, priority, [self = shared_from_this()](const Pending&) { self->end_job(); });
  if (jobs.empty()) {
    end_pass();
    lock.lock();
    return false;
  }
  if (!jobs.back()->has_callback()) base::fail(base::Code::cancelled, "the process is exiting");
  lock.lock();
  pass_start_ = Clock::now();
  decoder_->enqueue(jobs);
  jobs_left_ = jobs.size();
  return true;
}

void Loop::end_job() {
  if (is_inherited()) return;
  Lock lock(mutex_);
  if (--jobs_left_ > 0) return;
  patience_ = std::chrono::milliseconds(2) + (Clock::now() - pass_start_) / 4;
  lock.unlock();
  try {
    end_pass();
    if (is_inherited()) return;
    lock.lock();
  } catch (...) {
    // Only a lack of memory gets here.
    lock.lock();
    fail_all(core::current_error(), lock);
  }
  go_on(lock);
}

void Loop::end_pass() {
  Decoder::collect(steps_);
  {
    const Lock lock(mutex_);
    count_caches();
    has_news_ = true;
  }
  // `on_ready` may fork.
  for (std::size_t i = 0; i < members_.size() && !is_inherited(); ++i) {
    Sequence& sequence = *members_[i]->sequence;
    if (steps_[i].error && gives_way(*members_[i], *steps_[i].error)) continue;
    if (steps_[i].error) {
      sequence.outlet().fail(*steps_[i].error);
    } else if (sequence.is_caught_up() && sequence.has_processors()) {
      send_away(*members_[i], std::move(steps_[i].logits));
    } else if (sequence.is_caught_up()) {
      sequence.advance(steps_[i].logits);
    }
  }
  steps_.clear();
}

bool Loop::gives_way(Entry& entry, const Error& error) {
  if (error.code() != ErrorCode::out_of_memory) return false;
  const Lock lock(mutex_);
  entry.sequence->drop_cache();
  count_caches();
  entry.crowded_at = decoder_->layout().bytes_in_use();
  return entry.crowded_at > 0;
}

void Loop::send_away(Entry& entry, Tensor logits) {
  Lock lock(mutex_);
  if (closed_) return;
  try {
    if (processor_threads_ < kMostProcessorThreads) {
      core::Scheduler::instance().post([self = shared_from_this()] { self->run_processors(); });
      ++processor_threads_;
    }
  } catch (const base::Fault&) {
    if (processor_threads_ == 0) {
      lock.unlock();
      return entry.sequence->outlet().fail(core::current_error());
    }
  }
  tasks_.push_back({&entry, std::move(logits)});
  entry.is_away = true;
}

void Loop::run_processors() {
  Lock lock(mutex_);
  while (!closed_ && !tasks_.empty()) {
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    const Clock::time_point start = Clock::now();
    task.entry->sequence->advance(task.logits);
    if (is_inherited()) return;
    lock.lock();
    task.entry->is_away = false;
    task.entry->is_slow = Clock::now() - start > patience_;
    has_news_ = true;
    changed_.notify_all();
    if (is_active_) continue;
    try {
      activate();
    } catch (const std::exception&) {
      is_active_ = true;
      go_on(lock);
    }
  }
  --processor_threads_;
  changed_.notify_all();
}

}  // namespace plait::generate
