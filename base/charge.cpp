#include "base/charge.h"

#include <atomic>
#include <utility>

#include "base/fault.h"

namespace plait::base {
namespace {

std::atomic<Ledger*>& host() {
  static std::atomic<Ledger*> ledger = nullptr;
  return ledger;
}

}  // namespace

Ledger* host_ledger() { return host(); }

void set_host_ledger(Ledger* ledger) { host() = ledger; }

Charge::Charge(Use use, std::size_t bytes, Ledger* ledger)
    : ledger_(use == Use::uncounted ? nullptr : ledger), use_(use) {
  resize(bytes);
}

Charge::Charge(Charge&& other) noexcept
    : ledger_(other.ledger_), use_(other.use_), bytes_(std::exchange(other.bytes_, 0)) {}

const char* Charge::change(std::size_t bytes, bool force) noexcept {
  if (ledger_ == nullptr || bytes == bytes_) return nullptr;
  if (bytes < bytes_) {
    ledger_->refund(ledger_, use_, bytes_ - bytes);
  } else if (const char* refusal = ledger_->charge(ledger_, use_, bytes - bytes_, force)) {
    return refusal;
  }
  bytes_ = bytes;
  return nullptr;
}

void Charge::resize(std::size_t bytes) {
  if (const char* refusal = change(bytes, false)) fail(Code::out_of_memory, refusal);
}

void Charge::force(std::size_t bytes) noexcept { change(bytes, true); }

}  // namespace plait::base
