#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace plait::base {

/// What memory is for. A budget counts all but the last.
enum class Use : std::uint8_t {
  weights,   ///< Until its model is dropped.
  requests,  ///< Activations, scratch and undelivered outputs: free once their stream is idle.
  caches,    ///< The KV caches of requests.
  prefixes,  ///< What a generator keeps for later requests: free once another needs the room.
  uncounted,
};

/// A memory budget, as any library of the process can reach it. It is never destroyed.
struct Ledger {
  /// Returns null, or why it refuses, in a text that lasts until this thread's next call. With
  /// `force` it never refuses.
  const char* (*charge)(Ledger* self, Use use, std::size_t bytes, bool force) noexcept;
  void (*refund)(Ledger* self, Use use, std::size_t bytes) noexcept;
};

/// The budget for the host's memory. Null, so that nothing is counted, until this library sets it.
Ledger* host_ledger();
void set_host_ledger(Ledger* ledger);

/// A number of bytes that count against a budget while this lives.
class Charge {
 public:
  explicit Charge(Use use, std::size_t bytes = 0, Ledger* ledger = host_ledger());
  Charge(Charge&& other) noexcept;
  Charge& operator=(Charge&&) = delete;
  ~Charge() { force(0); }

  std::size_t bytes() const { return bytes_; }

  /// These throw `out_of_memory`, and change nothing, if the budget has no room.
  void resize(std::size_t bytes);
  void add(std::size_t bytes) { resize(bytes_ + bytes); }

  /// `resize`, for memory that is in use already.
  void force(std::size_t bytes) noexcept;

 private:
  const char* change(std::size_t bytes, bool force) noexcept;

  Ledger* ledger_;
  Use use_;
  std::size_t bytes_ = 0;
};

/// The same memory, which now keeps the charge for as long as it lives.
template <class T>
std::shared_ptr<T> with_charge(Charge charge, std::shared_ptr<T> memory) {
  if (charge.bytes() == 0) return memory;
  T* address = memory.get();
  using Both = std::pair<Charge, std::shared_ptr<T>>;
  return {std::make_shared<Both>(std::move(charge), std::move(memory)), address};
}

}  // namespace plait::base
