#pragma once

namespace plait::python {

/// From now on, `os.fork` waits for the runtime without the GIL, and Ctrl-C makes it raise instead
/// of forking. Call it once, with the GIL.
void make_forks_interruptible();

}  // namespace plait::python
