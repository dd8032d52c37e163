// A plugin that breaks the rule against exceptions.
#include <stdexcept>

#include "plait/plugin.h"

const PlaitPlugin* plait_plugin(const PlaitHost* /*host*/) {
  throw std::runtime_error("its set-up threw");
}
