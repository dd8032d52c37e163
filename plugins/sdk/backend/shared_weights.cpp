#include "plugins/sdk/backend/shared_weights.h"

#include <exception>
#include <new>

#include "plugins/sdk/backend/sharing.h"

namespace plait::sdk {

PlaitHold hold_on(std::shared_ptr<const void> memory) {
  using Owner = std::shared_ptr<const void>;
  return {std::make_unique<Owner>(std::move(memory)).release(),
          [](void* owner) { const std::unique_ptr<Owner> hold(static_cast<Owner*>(owner)); }};
}

ir::Bytes held(const void* address, PlaitHold hold) {
  return {static_cast<const std::byte*>(address),
          [hold](const std::byte*) { hold.release(hold.owner); }};
}

SharedWeights::SharedWeights(const PlaitExtension* chain)
    : sharing_(find_extension<WeightSharing>(chain)) {}

ir::Bytes SharedWeights::find_or_make(std::span<const std::byte> bytes,
                                      const std::function<ir::Bytes()>& make) const {
  constexpr std::size_t kWorthSharing = 256;
  if (!is_on() || bytes.size() < kWorthSharing) return make();
  struct Making {
    const std::function<ir::Bytes()>& make;
    std::exception_ptr error;
  } making{make, nullptr};
  const auto call = [](void* arg) noexcept -> WeightSharing::Held {
    auto& self = *static_cast<Making*>(arg);
    try {
      const ir::Bytes made = self.make();
      return {made.get(), hold_on(made)};
    } catch (...) {
      self.error = std::current_exception();
      return {};
    }
  };
  const auto [address, hold] =
      sharing_->find_or_make(sharing_->context, bytes.data(), bytes.size(), call, &making);
  if (making.error) std::rethrow_exception(making.error);
  if (address == nullptr) throw std::bad_alloc();
  return held(address, hold);
}

}  // namespace plait::sdk
