// A warning comes from any thread, inside a compile or a request. That thread must not wait for the
// GIL, whose holder may be forking or exiting, and so waiting for it. It leaves the warning in a
// list, and asks the main thread to log it.
#include "runtime/python/log.h"

#include <unistd.h>

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "plait/log.h"

namespace plait::python {
namespace {

namespace nb = nanobind;

/// No fork finds its mutex held: a fork has the GIL, and waits for compiles and requests.
class Warnings {
 public:
  void post(std::string_view message) {
    const std::lock_guard lock(mutex_);
    if (is_closed_) return;
    waiting_.emplace_back(getpid(), message);
    Py_AddPendingCall(&Warnings::log_on_main_thread, this);
  }

  /// With the GIL.
  void log() {
    std::unique_lock lock(mutex_);
    const auto taken = std::exchange(waiting_, {});
    lock.unlock();
    for (const auto& [process, message] : taken) {
      // What a child has inherited, its parent logs.
      if (process != getpid()) continue;
      const nb::object logger = nb::module_::import_("logging").attr("getLogger")("plait");
      // Without a handler, `logging` prints the bare message.
      const char* format = nb::cast<bool>(logger.attr("hasHandlers")()) ? "%s" : "warning: %s";
      const nb::bytes text(message.data(), message.size());
      logger.attr("warning")(format, text.attr("decode")("utf-8", "backslashreplace"));
    }
  }

  /// With the GIL, before the interpreter stops taking pending calls.
  void close() {
    set_log_sink({});
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    lock.unlock();
    log();
  }

 private:
  static int log_on_main_thread(void* self) noexcept try {
    static_cast<Warnings*>(self)->log();
    return 0;
  } catch (nb::python_error& error) {
    // The code that this call interrupts expects no exception but Ctrl-C's.
    if (!error.matches(PyExc_KeyboardInterrupt)) {
      error.discard_as_unraisable("logging a warning of Plait");
      return 0;
    }
    error.restore();
    return -1;
  } catch (const std::exception&) {
    return 0;
  }

  std::mutex mutex_;
  std::vector<std::pair<pid_t, std::string>> waiting_;
  bool is_closed_ = false;
};

}  // namespace

void define_log(nb::module_& module) {
  const auto warnings = std::make_shared<Warnings>();
  // First, so that its exit handler, which closes the handlers, runs after this one.
  nb::module_::import_("logging");
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([warnings] { warnings->close(); }));
  module.def("log_warnings", [warnings] { warnings->log(); });
  set_log_sink([warnings](std::string_view message) { warnings->post(message); });
}

}  // namespace plait::python
