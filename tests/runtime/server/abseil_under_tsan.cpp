// Under TSan, Abseil's header calls a function that a library built without TSan lacks.
#include <absl/synchronization/mutex.h>

#ifdef ABSL_HAVE_THREAD_SANITIZER
void absl::Mutex::Dtor() {}
#endif
