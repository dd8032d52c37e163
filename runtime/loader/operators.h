#pragma once

#include <memory>

#include "graph/onnx/import.h"
#include "runtime/loader/plugins.h"

// The ONNX operators that plugins add. Looking for one loads every plugin, but starts no driver.
namespace plait::core {

/// For the importer.
std::shared_ptr<const onnx::CustomOperators> custom_operators(const Plugins& plugins);

/// Runs `custom` nodes on the host, and nothing else.
std::shared_ptr<const Device> operator_device(const Plugins& plugins);

inline constexpr const char* kOperatorDevice = "plugins";

}  // namespace plait::core
