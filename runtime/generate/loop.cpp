#include "runtime/generate/loop.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "runtime/api/compiled_model.h"
#include "runtime/process/status.h"
#include "runtime/schedule/scheduler.h"

namespace plait::generate {
namespace {

/// So that a row of the pool has a number in 32 bits.
constexpr std::size_t kMostTokens = std::size_t{1} << 30;
constexpr std::size_t kMostProcessorThreads = 64;
/// Nothing announces that another generator has freed its caches.
constexpr std::chrono::milliseconds kLookForMemory{10};

}  // namespace

Loop::Loop(std::shared_ptr<const Decoder> decoder, std::size_t kv_cache_bytes, int queue_limit)
    : decoder_(std::move(decoder)),
      token_budget_(static_cast<std::int64_t>(
          std::min(kv_cache_bytes / decoder_->layout().token_bytes(), kMostTokens))),
      queue_limit_(static_cast<std::size_t>(queue_limit)),
      cache_(std::in_place, decoder_->layout(), core::CompiledModel::scheduled(decoder_->model())),
      encodings_(base::Use::caches, 0, decoder_->layout().budget()) {}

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
  if (jobs_left_ > 0 && sequence->priority() > pass_->priority())
    core::Scheduler::instance().hurry(pass_->model(), sequence->priority());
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
  for (const Pass::Member& member : jobs_left_ > 0 ? pass_->members() : std::span<Pass::Member>()) {
    if (member.job && member.sequence->outlet().has_ended()) member.job->mark_cancelled();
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
  cache_.reset();
  encodings_.force(0);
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
  pass_.reset();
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
  for (const Entry& entry : ended) drop_cache(*entry.sequence);
  ended.clear();
  lock.lock();
}

/// The budget goes to the sequences in order. The rest wait, without their caches.
std::vector<Sequence*> Loop::admit() {
  // Those that gave way would start again too, and run into the same lack.
  const auto needs_the_pool = [this](const Entry& entry) {
    return entry.is_away || (entry.sequence->table.pages.empty() &&
                             decoder_->layout().bytes_in_use() >= entry.crowded_at);
  };
  if (cache_->is_wanted_back() && std::ranges::none_of(entries_, needs_the_pool)) {
    for (const Entry& entry : entries_) drop_cache(*entry.sequence);
  }
  const CacheLayout& layout = decoder_->layout();
  const std::int64_t in_memory =
      layout.pages_in_budget(cache_->bytes_in_use() + encodings_.bytes());
  const std::int64_t budget = std::min(pages_for(token_budget_), in_memory);
  std::vector<Sequence*> admitted;
  std::unordered_set<PageId> counted;
  std::int64_t wanted = 0;
  std::int64_t granted = 0;
  std::int64_t for_encoders = 0;
  // Later ones would take the memory that a crowded sequence is waiting for.
  bool is_crowded = false;
  lacks_memory_ = false;
  for (Entry& entry : entries_) {
    Sequence& sequence = *entry.sequence;
    if (!entry.is_away) {
      entry.pages = pages_for(sequence.length()) + sequence.encoding.pages;
      const bool starts = sequence.table.pages.empty() && sequence.encoding.outputs.size() == 0;
      is_crowded = is_crowded || (starts && layout.bytes_in_use() >= entry.crowded_at);
      if (starts && (is_crowded || layout.is_awaited(entry.pages, is_starved_))) {
        lacks_memory_ = true;
        continue;
      }
      if (wanted <= budget) cache_->reuse(sequence.table, sequence.prompt());
    }
    wanted += entry.pages;
    for (const PageId page : sequence.table.pages) wanted -= counted.insert(page).second ? 0 : 1;
    if (wanted <= budget) {
      granted = wanted;
      for_encoders += sequence.encoding.pages;
    }
    if (entry.is_away) continue;
    if (wanted <= budget) {
      admitted.push_back(&sequence);
    } else {
      drop_cache(sequence);
    }
  }
  cache_->set_limit(budget - for_encoders);
  lacks_memory_ = lacks_memory_ || wanted > in_memory;
  set_starved(wanted > in_memory && granted == 0);
  return admitted;
}

void Loop::set_starved(bool is_starved) {
  if (std::exchange(is_starved_, is_starved) != is_starved)
    decoder_->layout().budget()->starved_generators += is_starved ? 1 : -1;
}

void Loop::drop_cache(Sequence& sequence) {
  cache_->release(sequence.table);
  sequence.encoding.outputs = {};
}

void Loop::count_encodings() {
  std::int64_t pages = 0;
  for (const Entry& entry : entries_) {
    if (!entry.sequence->encoding.is_due()) pages += entry.sequence->encoding.pages;
  }
  encodings_.force(decoder_->layout().bytes_of(pages));
}

bool Loop::start_pass(Lock& lock) {
  pass_.emplace(*decoder_, *cache_, admit(), encoder_had_the_last_);
  encoder_had_the_last_ = pass_->is_of_encoder();
  count_encodings();
  if (pass_->members().empty()) {
    pass_.reset();
    // Models that were loaded since may have left it no room at all.
    Entry* first = entries_.empty() ? nullptr : &entries_.front();
    const std::optional<Error> error = first != nullptr && !first->is_away
                                           ? decoder_->layout().refusal(first->pages)
                                           : std::nullopt;
    if (!error) return false;
    lock.unlock();
    first->sequence->outlet().fail(*error);
    lock.lock();
    has_news_ = true;
    return false;
  }
  lock.unlock();
  const std::vector<std::shared_ptr<core::Job>> jobs =
      pass_->prepare([self = shared_from_this()](const Pending&) { self->end_job(); });
  if (jobs.empty()) {
    end_pass();
    lock.lock();
    return false;
  }
  if (!jobs.back()->has_callback()) base::fail(base::Code::cancelled, "the process is exiting");
  lock.lock();
  pass_start_ = Clock::now();
  if (!core::Scheduler::instance().enqueue(pass_->model(), jobs, true))
    throw Error(*jobs[0]->work.error);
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
  pass_->collect();
  std::unordered_map<const Sequence*, Entry*> at_hand;
  std::vector<Sequence*> waiting;
  {
    const Lock lock(mutex_);
    count_encodings();
    has_news_ = true;
    for (Entry& entry : entries_) {
      if (entry.is_away) continue;
      at_hand[entry.sequence.get()] = &entry;
      if (pass_->has_leader() && !entry.sequence->outlet().has_ended())
        waiting.push_back(entry.sequence.get());
    }
  }
  for (Sequence* sequence : waiting) pass_->offer_prompts(*sequence);
  for (auto& [sequence, job, error, logits] : pass_->members()) {
    // `on_ready` may fork.
    if (is_inherited()) return;
    Entry& entry = *at_hand.at(sequence);
    if (error) {
      if (!gives_way(entry, *error)) sequence->outlet().fail(*error);
    } else if (logits && sequence->is_caught_up() && sequence->has_processors()) {
      send_away(entry, std::move(*logits));
    } else if (logits && sequence->is_caught_up()) {
      sequence->advance(*logits);
    }
  }
  pass_.reset();
}

bool Loop::gives_way(Entry& entry, const Error& error) {
  if (error.code() != ErrorCode::out_of_memory) return false;
  const Lock lock(mutex_);
  drop_cache(*entry.sequence);
  count_encodings();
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
