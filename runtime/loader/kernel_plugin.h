#pragma once

#include <vector>

#include "plait/kernels.h"

// The host's side of a plugin that only makes kernels: the SDK's executor stands in for its table.
namespace plait::core {

/// Fills in the functions of a table that has none but has an extension of plait/kernels.h. Throws
/// if such an extension lacks a field.
void supply_executor(PlaitPlugin& plugin);

/// What `list_devices` and `open_device` need as `next` to know their plugin; null unless it has
/// kernel devices.
const PlaitExtension* kernel_chain(const PlaitPlugin& plugin);

std::vector<const PlaitOperator*> operators_of(const PlaitPlugin& plugin);

}  // namespace plait::core
