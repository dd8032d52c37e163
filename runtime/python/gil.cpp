#include "runtime/python/gil.h"

#include <unistd.h>

namespace plait::python {

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // Before 3.14, a finalising interpreter ends the thread by unwinding it. That would abort in a
    // destructor, and release Python objects without the GIL in the frames above.
    while (true) pause();
  }
}

}  // namespace plait::python
