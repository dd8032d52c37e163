#include "runtime/process/budget.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <utility>

#include "base/machine.h"
#include "plait/error.h"
#include "runtime/process/memory_limit.h"
#include "runtime/process/process.h"

namespace plait::core {
namespace {

using namespace std::chrono_literals;
using base::Use;

// The rest is for the program itself, its inputs and outputs, and on a GPU for the driver.
constexpr double kShareOfHost = 0.8;
constexpr double kShareOfDevice = 0.9;

/// How long a load waits for memory that running requests hold.
constexpr auto kLoadWait = 30s;

struct Settings {
  std::atomic<void (*)(const Budget&)> reclaim = nullptr;
  std::atomic<bool> limit_is_set = false;
  std::atomic<int> workers = 1;
};

Settings& settings() {
  static Settings settings;
  return settings;
}

Reservation*& innermost() {
  thread_local Reservation* reservation = nullptr;
  return reservation;
}

base::Ledger* host_ledger() noexcept { return &Budget::host(); }

}  // namespace

constinit const sdk::Budgets Budget::kExtension{.of_host = host_ledger, .of_device = add_device};

Budget& Budget::host() {
  static constinit Budget budget("cpu");
  return budget;
}

Budget* Budget::of_device(std::string_view name) {
  Budget* budget = host().next();
  while (budget != nullptr && budget->device() != name) budget = budget->next();
  return budget;
}

base::Ledger* Budget::add_device(const char* name, std::size_t bytes) noexcept try {
  struct Named {
    std::string name;
    Budget budget{name.c_str()};
  };
  auto added = std::make_unique<Named>(name);
  added->budget.set_limit(static_cast<std::size_t>(kShareOfDevice * static_cast<double>(bytes)));
  for (Budget* last = &host();;) {
    Budget* next = nullptr;
    if (last->next_.compare_exchange_strong(next, &added->budget)) return &added.release()->budget;
    if (next->device() == added->name) return next;
    last = next;
  }
} catch (const std::bad_alloc&) {
  return nullptr;
}

void Budget::set_reclaimer(void (*reclaim)(const Budget&)) { settings().reclaim = reclaim; }

void Budget::forget_caches() {
  for (const Use use : {Use::caches, Use::prefixes}) give_back(use, used(use));
  starved_generators = 0;
}

void Budget::make_room(std::size_t bytes) const {
  const auto reclaim = settings().reclaim.load();
  if (reclaim != nullptr && bytes > unused()) reclaim(*this);
}

std::size_t Budget::left_after(std::size_t bytes) const {
  const std::size_t most = limit();
  return most - std::min(bytes, most);
}

const char* Budget::refusal(Use use, std::size_t bytes) const {
  thread_local std::array<char, 400> text;
  const bool on_host = this == &host();
  const Reservation* own = Reservation::find(*this);
  const std::size_t work = used(Use::caches) + used(Use::requests);
  const std::size_t others = work - (own != nullptr ? std::min(own->held_ + own->left_, work) : 0);
  const bool is_model = use == Use::weights;
  const char* advice = !on_host ? ""
                       : settings().workers > 1
                           ? "; --memory-limit sets it, in MiB, and the workers divide it"
                           : "; PLAIT_MEMORY_LIMIT or --memory-limit sets it, in MiB";
  std::snprintf(text.data(), text.size(),
                "out of memory: the %s %zu %sbytes, but the memory limit%s%.64s is %zu bytes, "
                "of which weights have %zu and other work %zu%s",
                is_model ? "model needs at least" : "request needs", bytes, is_model ? "more " : "",
                on_host ? "" : " of ", on_host ? "" : device_, limit(), used(Use::weights), others,
                advice);
  return text.data();
}

bool Budget::take(Use use, std::size_t bytes, bool force) {
  std::size_t before = used_;
  do {
    if (!force && bytes > left_after(before)) return false;
  } while (!used_.compare_exchange_weak(before, before + bytes));
  by_use_[static_cast<int>(use)] += bytes;
  return true;
}

void Budget::give_back(Use use, std::size_t bytes) {
  by_use_[static_cast<int>(use)] -= bytes;
  used_ -= bytes;
}

bool Budget::take_after_reclaiming(Use use, std::size_t bytes, bool may_wait) {
  const auto reclaim = settings().reclaim.load();
  const auto deadline = std::chrono::steady_clock::now() + kLoadWait;
  while (reclaim != nullptr && bytes <= left_after(used(Use::weights) + used(Use::caches))) {
    reclaim(*this);
    if (take(use, bytes, false)) return true;
    if (!may_wait || exit_has_begun() || std::chrono::steady_clock::now() > deadline) break;
    std::this_thread::sleep_for(1ms);
  }
  return false;
}

const char* Budget::charge_to(Ledger* self, Use use, std::size_t bytes, bool force) noexcept {
  auto& budget = static_cast<Budget&>(*self);
  Reservation* group = Reservation::find(budget);
  Reservation* own = use == Use::requests ? group : nullptr;
  const std::size_t drawn = own != nullptr ? std::min(own->left_, bytes) : 0;
  const std::size_t rest = bytes - drawn;
  const bool is_load = use == Use::weights && innermost() == nullptr;
  if (rest > 0 && !budget.take(use, rest, force) &&
      !budget.take_after_reclaiming(use, rest, is_load)) {
    if (group != nullptr) group->refused_ = group->held_ + bytes;
    return budget.refusal(use, own != nullptr ? own->refused_ : bytes);
  }
  if (own == nullptr) return nullptr;
  own->left_ -= drawn;
  own->held_ += bytes;
  own->peak_ = std::max(own->peak_, own->held_);
  return nullptr;
}

void Budget::refund_to(Ledger* self, Use use, std::size_t bytes) noexcept {
  auto& budget = static_cast<Budget&>(*self);
  Reservation* own = use == Use::requests ? Reservation::find(budget) : nullptr;
  if (own != nullptr) own->held_ -= std::min(own->held_, bytes);
  budget.give_back(use, bytes);
}

Reservation::Reservation(Budget* budget, std::size_t bytes)
    : budget_(budget),
      outer_(std::exchange(innermost(), this)),
      left_(budget != nullptr ? bytes : 0) {
  if (left_ > 0) budget_->take(Use::requests, left_, true);
}

Reservation::~Reservation() {
  innermost() = outer_;
  if (left_ > 0) budget_->give_back(Use::requests, left_);
}

Reservation* Reservation::find(const Budget& budget) {
  Reservation* found = innermost();
  while (found != nullptr && found->budget_ != &budget) found = found->outer_;
  return found;
}

std::size_t default_memory_limit() {
  const char* variable = std::getenv("PLAIT_MEMORY_LIMIT");
  std::string_view text = variable != nullptr ? variable : "";
  // Files of variables may have spaces, or Windows' line ends.
  constexpr const char* kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  if (text.empty())
    return static_cast<std::size_t>(kShareOfHost * static_cast<double>(base::usable_memory()));
  std::uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
  if (error != std::errc() || end != text.end() || mebibytes == 0) {
    throw Error(
        ErrorCode::invalid_argument,
        "PLAIT_MEMORY_LIMIT is '" + std::string(text) +
            "', but must be a whole number of mebibytes from 1 to 4294967295, such as 4096");
  }
  return std::size_t{mebibytes} << 20;
}

void read_memory_limit() {
  if (!settings().limit_is_set) Budget::host().set_limit(default_memory_limit());
  base::set_host_ledger(&Budget::host());
}

void set_memory_limit(std::size_t bytes, int workers) {
  settings().limit_is_set = bytes > 0;
  settings().workers = workers;
  if (bytes > 0) Budget::host().set_limit(bytes / workers);
}

std::size_t share_of_mapping(std::size_t bytes) { return bytes / settings().workers; }

std::vector<MemoryUse> memory_use() {
  std::vector<MemoryUse> all;
  for (const Budget* budget = &Budget::host(); budget != nullptr; budget = budget->next()) {
    all.push_back({budget->device(), budget->limit(), budget->used(Use::weights),
                   budget->used(Use::requests),
                   budget->used(Use::caches) + budget->used(Use::prefixes)});
  }
  return all;
}

}  // namespace plait::core
