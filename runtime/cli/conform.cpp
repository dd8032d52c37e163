#include "runtime/conform/conform.h"

#include <iostream>

#include "plait/error.h"
#include "runtime/cli/commands.h"

namespace plait::cli {

void check_conformance(const conform::Options& options) {
  const conform::Counts counts = conform::run(options, std::cout);
  if (counts.failed > 0) {
    throw Error(ErrorCode::internal, "device '" + options.device + "' is wrong in " +
                                         std::to_string(counts.failed) + " of the cases");
  }
  if (counts.taken == 0) {
    throw Error(ErrorCode::unsupported,
                "device '" + options.device + "' took no case, so nothing was checked");
  }
}

}  // namespace plait::cli
