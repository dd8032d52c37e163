// All that the author of a plugin needs; docs/plugins.md is the tutorial. It is only headers, over
// the C interface of plait/kernels.h, so a plugin links to nothing and any C++20 compiler serves.
#pragma once

#include <string>
#include <vector>

#include "plait/kernels.h"
#include "plait/sdk/node.h"
#include "plait/sdk/step.h"

namespace plait::sdk {
inline namespace v1 {

// Any thread may call the functions of these two, several at once. An exception becomes the error
// of the compilation or the request; throw `std::invalid_argument` where the user is at fault.

/// A device that runs some of the IR's operators. The rest of a model falls back to `cpu`.
struct Device {
  /// As the user chooses it. Name the library after it: libplait_NAME.so.
  const char* name = nullptr;
  const char* description = "";
  /// Why the device will not run a node; empty if it will. A declined composite is offered again as
  /// primitives.
  std::string (*decline)(const Node& node) = nullptr;
  /// The kernel for a node that it will run. Not called for a `reshape`, which is a view.
  Step (*lower)(const Node& node) = nullptr;
  /// "auto" picks the highest: `cpu` has 100, and one of 0 is never picked.
  int preference = 0;
  /// Optional: why the device cannot be used on this machine, in a text that stays valid; or null.
  const char* (*unavailable)() noexcept = nullptr;
};

/// An ONNX operator that Plait lacks. It runs on the host, whatever the model's device.
struct Operator {
  const char* domain = "";
  const char* type = nullptr;
  /// Checks a node, and returns the type and the shape of every output that the operator has.
  std::vector<Value> (*infer)(const Node& node) = nullptr;
  Step (*lower)(const Node& node) = nullptr;
};

}  // namespace v1

namespace detail {

template <class Part>
void lower(PlaitNodeArgs* args) {
  const Part& part = *static_cast<const Part*>(args->self);
  reporting(*args, [&] { part.lower(Node(*args)).hand_to(*args); });
}

inline void decline(PlaitNodeArgs* args) {
  reporting(*args, [args] {
    const std::string reason = static_cast<const Device*>(args->self)->decline(Node(*args));
    if (!reason.empty()) args->host->set_status(args->status, PLAIT_UNSUPPORTED, reason.c_str());
  });
}

inline void infer(PlaitNodeArgs* args) {
  reporting(*args, [args] {
    for (const Value& value : static_cast<const Operator*>(args->self)->infer(Node(*args))) {
      const std::vector<PlaitSize> shape = raw_sizes(value.shape);
      const PlaitOperand output{sizeof(PlaitOperand), static_cast<std::int32_t>(value.type),
                                shape.size(), shape.data(), nullptr};
      args->add_output(args->context, &output);
    }
  });
}

inline PlaitKernelDevice extension_for(const Device& device, const PlaitExtension* next) {
  return {{sizeof(PlaitKernelDevice), next, PLAIT_EXTENSION_KERNEL_DEVICE},
          &device,
          device.name,
          device.description,
          device.preference,
          device.decline != nullptr ? decline : nullptr,
          device.lower != nullptr ? &lower<Device> : nullptr,
          device.unavailable};
}

inline PlaitOperator extension_for(const Operator& op, const PlaitExtension* next) {
  return {{sizeof(PlaitOperator), next, PLAIT_EXTENSION_OPERATOR},
          &op,
          op.domain,
          op.type,
          op.infer != nullptr ? infer : nullptr,
          op.lower != nullptr ? &lower<Operator> : nullptr};
}

template <const auto& kFirst, const auto&... kRest>
const PlaitExtension* chain() {
  const PlaitExtension* rest = nullptr;
  if constexpr (sizeof...(kRest) > 0) rest = chain<kRest...>();
  static const auto kExtension = extension_for(kFirst, rest);
  return &kExtension.base;
}

}  // namespace detail

/// The whole of a plugin's entry point, for any number of constant `Device`s and `Operator`s:
///
///     const PlaitPlugin* plait_plugin(const PlaitHost*) {
///       return plait::sdk::export_plugin<kDevice, kOperator>();
///     }
template <const auto&... kParts>
const PlaitPlugin* export_plugin() {
  static const PlaitPlugin kPlugin = [] {
    PlaitPlugin plugin{};
    plugin.size = sizeof(PlaitPlugin);
    plugin.next = detail::chain<kParts...>();
    plugin.abi_version = PLAIT_ABI_VERSION;
    return plugin;
  }();
  return &kPlugin;
}

}  // namespace plait::sdk
