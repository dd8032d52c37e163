#include "runtime/generate/loop.h"

#include <algorithm>
#include <system_error>

#include "runtime/process/status.h"
#include "runtime/schedule/job.h"
#include "runtime/schedule/stream.h"

namespace plait::generate {
namespace {

/// The rows of prompts that a pass takes, while others are streaming and while none is.
constexpr std::int64_t kPromptRowsBesideStreams = 128;
constexpr std::int64_t kPromptRowsAlone = 512;
constexpr std::size_t kMostProcessorThreads = 64;

}  // namespace

Loop::Loop(Decoder decoder, std::size_t kv_cache_bytes, int queue_limit)
    : decoder_(std::move(decoder)),
      token_budget_(static_cast<std::int64_t>(std::min<std::size_t>(
          kv_cache_bytes / decoder_.layout().token_bytes(), std::size_t{1} << 40))),
      queue_limit_(static_cast<std::size_t>(queue_limit)) {}

void Loop::start(void (Loop::*work)()) {
  try {
    threads_.emplace_back([self = shared_from_this(), work] {
      const core::CallbackScope scope;
      const base::DefaultFloatMode mode;
      ((*self).*work)();
    });
  } catch (const std::system_error& error) {
    base::fail(base::Code::unavailable, "cannot start a thread: ", error.what());
  }
}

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
  if (threads_.empty()) start(&Loop::run_passes);
  const auto place = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.sequence->priority() < sequence->priority();
  });
  entries_.insert(place, {std::move(sequence)});
  has_news_ = true;
  changed_.notify_one();
}

void Loop::wake() {
  const Lock lock(mutex_);
  has_news_ = true;
  changed_.notify_one();
}

void Loop::close() {
  Lock lock(mutex_);
  closed_ = true;
  std::vector<std::thread> threads = std::move(threads_);
  const bool can_wait = core::may_join_threads();
  if (!can_wait && !threads.empty()) exit_delay_.emplace();
  lock.unlock();
  changed_.notify_all();
  task_or_end_.notify_all();
  for (std::thread& thread : threads) can_wait ? thread.join() : thread.detach();
}

void Loop::run_passes() {
  Lock lock(mutex_);
  const auto is_due_back = [](const Entry& entry) { return entry.is_away && !entry.is_slow; };
  while (true) {
    changed_.wait(lock, [&] { return closed_ || has_news_; });
    if (!changed_.wait_for(lock, patience_, [&] {
          return closed_ || std::ranges::none_of(entries_, is_due_back);
        })) {
      for (Entry& entry : entries_) entry.is_slow = entry.is_slow || entry.is_away;
    }
    if (closed_) return;
    has_news_ = false;
    const core::BusyScope busy;
    try {
      drop_ended(lock);
      run_pass(lock);
    } catch (...) {
      // Only a lack of memory gets here.
      const Error error = core::current_error();
      if (!lock) lock.lock();
      // This thread alone removes entries.
      for (Entry& entry : entries_) {
        lock.unlock();
        entry.sequence->outlet().fail(error);
        lock.lock();
      }
      has_news_ = true;
    }
  }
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
  std::vector<Entry*> admitted;
  std::int64_t wanted = 0;
  std::int64_t spare = token_budget_;
  for (Entry& entry : entries_) {
    Sequence& sequence = *entry.sequence;
    if (!entry.is_away)
      entry.footprint = decoder_.layout().footprint(sequence.cache(), sequence.length());
    wanted += entry.footprint;
    if (wanted <= token_budget_) spare -= entry.footprint;
    if (entry.is_away) continue;
    if (wanted <= token_budget_) {
      admitted.push_back(&entry);
    } else {
      sequence.drop_cache();
    }
  }
  const auto is_in_prompt = [](const Entry* entry) { return entry->sequence->is_in_prompt(); };
  std::int64_t prompt_rows =
      std::ranges::all_of(admitted, is_in_prompt) ? kPromptRowsAlone : kPromptRowsBesideStreams;
  std::vector<Entry*> members;
  for (Entry* entry : admitted) {
    if (members.size() == core::kLargestGroup) break;
    if (is_in_prompt(entry)) {
      if (prompt_rows <= 0) continue;
      prompt_rows -= std::ssize(entry->sequence->next_step(decoder_.chunk()).tokens);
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

void Loop::run_pass(Lock& lock) {
  const std::vector<Entry*> members = choose_members();
  if (members.empty()) return;
  lock.unlock();
  const Clock::time_point start = Clock::now();
  std::vector<DecoderStep> steps;
  steps.reserve(members.size());
  for (const Entry* entry : members) steps.push_back(entry->sequence->next_step(decoder_.chunk()));
  decoder_.run(steps);
  for (std::size_t i = 0; i < members.size(); ++i) {
    Sequence& sequence = *members[i]->sequence;
    if (steps[i].error) {
      sequence.outlet().fail(*steps[i].error);
    } else if (sequence.is_caught_up() && sequence.has_processors()) {
      send_away(*members[i], std::move(steps[i].logits));
    } else if (sequence.is_caught_up()) {
      sequence.advance(steps[i].logits);
    }
  }
  lock.lock();
  patience_ = std::chrono::milliseconds(2) + (Clock::now() - start) / 4;
  has_news_ = true;
}

void Loop::send_away(Entry& entry, Tensor logits) {
  Lock lock(mutex_);
  if (closed_) return;
  try {
    if (idle_threads_ <= tasks_.size() && threads_.size() <= kMostProcessorThreads)
      start(&Loop::run_processors);
  } catch (const base::Fault&) {
    if (threads_.size() == 1) {
      lock.unlock();
      return entry.sequence->outlet().fail(core::current_error());
    }
  }
  tasks_.push_back({&entry, std::move(logits)});
  entry.is_away = true;
  task_or_end_.notify_one();
}

void Loop::run_processors() {
  Lock lock(mutex_);
  while (true) {
    ++idle_threads_;
    task_or_end_.wait(lock, [&] { return closed_ || !tasks_.empty(); });
    --idle_threads_;
    if (closed_) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    const core::BusyScope busy;
    lock.unlock();
    const Clock::time_point start = Clock::now();
    task.entry->sequence->advance(task.logits);
    lock.lock();
    task.entry->is_away = false;
    task.entry->is_slow = Clock::now() - start > patience_;
    has_news_ = true;
    changed_.notify_one();
  }
}

}  // namespace plait::generate
