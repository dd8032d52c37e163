// plait._native, which plait/_native.pyi describes.
//
// One rule keeps forks, exits and destructors from deadlocking: the runtime's threads never take
// the GIL and never own a Python object. Whoever waits for them may therefore hold it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <limits>
#include <memory>

#include "plait/plait.h"
#include "runtime/api/named_options.h"
#include "runtime/python/arrays.h"
#include "runtime/python/completions.h"
#include "runtime/python/files.h"
#include "runtime/python/fork.h"
#include "runtime/python/generate.h"
#include "runtime/python/gil.h"
#include "runtime/python/log.h"
#include "runtime/python/options.h"
#include "runtime/python/text_process.h"

namespace plait::python {
namespace {

using namespace std::chrono_literals;

/// A request in flight, with its arrays and its model. Dropping it cancels the request, and waits
/// until the arrays are no longer read.
class Submission {
 public:
  Submission(Model model, const nb::list& inputs, const nb::list& buffers, int priority,
             std::function<void(const Pending&)> on_done)
      : model_(std::move(model)),
        inputs_(inputs),
        buffers_(buffers),
        pending_(model_.submit(
            inputs_.tensors(),
            {.on_done = std::move(on_done), .priority = priority, .buffers = buffers_.tensors()})) {
  }

  ~Submission() { stop(); }
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

  bool wait_for(std::chrono::nanoseconds timeout) const {
    const WithoutGil released;
    return pending_.wait_for(timeout);
  }
  void cancel() const { pending_.cancel(); }
  /// Cancels the request, and waits until it has let go of the arrays.
  void stop() const {
    if (pending_.wait_for(0s)) return;
    cancel();
    while (!wait_for(1h)) continue;
  }
  nb::list outputs() const { return to_python(pending_.get()); }

 private:
  Model model_;
  Borrowed inputs_;
  Borrowed buffers_;
  Pending pending_;
};

/// Python's handle on a `Completions`, which requests in flight share.
struct CompletionQueue {
  std::shared_ptr<Completions> completions = std::make_shared<Completions>();
};

nb::list infer(const Model& model, const nb::list& input_items, const nb::list& buffer_items,
               int priority) {
  const Borrowed inputs(input_items);
  const Borrowed buffers(buffer_items);
  return to_python([&] {
    const WithoutGil released;
    return model.infer(inputs.tensors(), {.priority = priority, .buffers = buffers.tensors()});
  }());
}

// `Model::infer` runs the kernels on the calling thread, which could then not answer a signal.
nb::list infer_interruptibly(const Model& model, const nb::list& inputs, const nb::list& buffers,
                             int priority) {
  const Submission submission(model, inputs, buffers, priority, {});
  while (!submission.wait_for(20ms)) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  return submission.outputs();
}

std::unique_ptr<Submission> submit(const Model& model, const nb::list& inputs,
                                   const nb::list& buffers, int priority,
                                   const CompletionQueue& queue, std::uint64_t ticket) {
  const auto post = [completions = queue.completions, ticket](const Pending& /*result*/) {
    completions->post(ticket);
  };
  return std::make_unique<Submission>(model, inputs, buffers, priority, post);
}

/// Names and messages come from files, and need not be UTF-8.
nb::object text_of(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

nb::list describe(const std::vector<TensorInfo>& tensors) {
  nb::list items;
  for (const TensorInfo& tensor : tensors) {
    nb::list shape;
    for (const auto& [size, name] : tensor.shape) {
      shape.append(size < 0 ? text_of(name) : nb::cast(size));
    }
    items.append(nb::make_tuple(text_of(tensor.name), static_cast<int>(tensor.type),
                                tensor.has_shape ? nb::object(shape) : nb::none(),
                                tensor.is_sequence, tensor.is_optional,
                                static_cast<int>(tensor.key_type)));
  }
  return items;
}

nb::dict metadata(const Model& model) {
  nb::dict items;
  for (const auto& [key, value] : model.metadata()) items[text_of(key)] = text_of(value);
  return items;
}

template <std::string (Model::*kReport)() const>
nb::object report(const Model& model) {
  return text_of([&] {
    const WithoutGil released;
    return (model.*kReport)();
  }());
}

nb::list profile(const Model& model) {
  const std::vector<StepProfile> steps = [&] {
    const WithoutGil released;
    return model.profile();
  }();
  nb::list items;
  for (const StepProfile& step : steps) {
    items.append(nb::make_tuple(text_of(step.node), text_of(step.device), text_of(step.kernel),
                                step.calls, step.seconds, step.flops, step.peak));
  }
  return items;
}

nb::list devices(const Core& core) {
  const std::vector<DeviceInfo> found = [&] {
    const WithoutGil released;
    return core.devices();
  }();
  nb::list items;
  for (const auto& [name, description, available] : found) {
    items.append(nb::make_tuple(text_of(name), text_of(description), available));
  }
  return items;
}

Model compile(const Core& core, nb::handle source, bool is_path, const nb::dict& given) {
  CompileOptions options = compile_options(given);
  // No limit on the queue: a wait for room would stall an event loop, and ignore Ctrl-C.
  options.queue_limit = std::numeric_limits<int>::max();
  const Buffer buffer(source);
  const std::span<const std::byte> bytes = buffer.bytes();
  const WithoutGil released;
  if (!is_path) return core.compile_bytes(bytes, options);
  return core.compile({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, options);
}

nb::object copy(const Core& core, const nb::list& item, const std::string& device) {
  const Borrowed source(item);
  return to_python([&] {
    const WithoutGil released;
    return core.copy(source.tensors()[0], device);
  }());
}

const char* name_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument: return "invalid_argument";
    case ErrorCode::not_found: return "not_found";
    case ErrorCode::invalid_model: return "invalid_model";
    case ErrorCode::unsupported: return "unsupported";
    case ErrorCode::out_of_memory: return "out_of_memory";
    case ErrorCode::queue_full: return "queue_full";
    case ErrorCode::cancelled: return "cancelled";
    case ErrorCode::unavailable: return "unavailable";
    case ErrorCode::internal: break;
  }
  return "internal";
}

void raise_in_python(const std::exception_ptr& thrown, void* error_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(static_cast<PyObject*>(error_class),
                    nb::make_tuple(text_of(error.what()), name_of(error.code())).ptr());
  }
}

void define(nb::module_& module) {
  make_forks_interruptible();
  // Daemon threads keep their objects past the end of the interpreter.
  nb::set_leak_warnings(false);
  nb::object error_class = nb::module_::import_("plait._error").attr("Error");
  nb::register_exception_translator(raise_in_python, error_class.release().ptr());

  define_files(module);
  define_generation(module);
  define_log(module);
  define_text_process(module);
  module.def("version", &version);
  module.def("check_option", [](std::string_view name, std::string_view value) {
    CompileOptions options;
    core::set_option(options, name, value);
  });
  module.def("bfloat16_bits", &bfloat16_bits);
  module.def("from_cuda_capsule", &from_cuda_capsule);
  module.def("to_cuda_capsule", &to_cuda_capsule);

  nb::class_<CompletionQueue>(module, "CompletionQueue")
      .def(nb::init<>())
      .def("post",
           [](CompletionQueue& self, std::uint64_t ticket) { self.completions->post(ticket); })
      .def("take", [](const CompletionQueue& self) {
        // A copy, so that a forked child never destroys what this thread was waiting on.
        const std::shared_ptr<Completions> completions = self.completions;
        const WithoutGil released;
        return completions->take();
      });

  nb::class_<Submission>(module, "Submission")
      .def("cancel", &Submission::cancel)
      .def("stop", &Submission::stop)
      .def("outputs", &Submission::outputs);

  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& self) { return describe(self.inputs()); })
      .def("outputs", [](const Model& self) { return describe(self.outputs()); })
      .def("inputs_with_defaults",
           [](const Model& self) { return describe(self.inputs_with_defaults()); })
      .def("metadata", &metadata)
      .def("streams", &Model::streams)
      .def("describe", &report<&Model::describe>)
      .def("trace", &report<&Model::trace>)
      .def("profile", &profile)
      .def("infer", &infer)
      .def("infer_interruptibly", &infer_interruptibly)
      .def("submit", &submit);

  nb::class_<Core>(module, "Core")
      .def(nb::init<>(), nb::call_guard<WithoutGil>())
      .def("devices", &devices)
      .def("copy", &copy)
      .def("compile", &compile);
}

}  // namespace
}  // namespace plait::python

// NOLINTNEXTLINE: the macro's own globals and parameters.
NB_MODULE(_native, module) { plait::python::define(module); }
