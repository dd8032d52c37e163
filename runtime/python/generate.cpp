// Generation in plait._native. The rule at the top of module.cpp holds here too.
#include "runtime/python/generate.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include "plait/generate.h"
#include "runtime/python/completions.h"
#include "runtime/python/gil.h"
#include "runtime/python/options.h"
#include "runtime/python/processor_calls.h"

namespace plait::python {
namespace {

namespace nb = nanobind;
using namespace std::chrono_literals;

/// What a generator's threads have for Python's.
struct Mail {
  Completions ready;
  ProcessorCalls calls;
};

/// Python's handle on that.
struct Mailbox {
  std::shared_ptr<Mail> mail = std::make_shared<Mail>();
};

/// A share in an engine. It can be given up while another thread uses it. All of this needs the
/// GIL.
template <class Handle>
class Share {
 public:
  explicit Share(Handle handle) : handle_(std::make_unique<Handle>(std::move(handle))) {}
  ~Share() { give_up(); }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;

  bool is_usable() const { return handle_ != nullptr; }

  /// Runs `action` without the GIL.
  template <class Action>
  auto use(const Action& action) const {
    if (!handle_) throw Error(ErrorCode::cancelled, "the interpreter is exiting");
    Handle copy = *handle_;
    const WithoutGil released;
    const Handle dropped_in_scope = std::move(copy);
    return action(dropped_in_scope);
  }

  void give_up() {
    std::unique_ptr<Handle> last = std::move(handle_);
    const WithoutGil released;
    last.reset();
  }

 private:
  std::unique_ptr<Handle> handle_;
};

class Tokens {
 public:
  Tokens(Generation generation, std::shared_ptr<Mail> mail, std::uint64_t ticket,
         std::shared_ptr<std::atomic<bool>> watched)
      : mail_(std::move(mail)),
        ticket_(ticket),
        watched_(std::move(watched)),
        generation_(std::move(generation)) {}
  ~Tokens() {
    if (is_live()) mail_->calls.withdraw(ticket_);
  }

  /// If it is not, the ticket is posted once it is.
  bool is_ready() const {
    const auto look = [](const Generation& generation) { return generation.wait_for(0s); };
    *watched_ = true;
    return generation_.use(look);
  }

  nb::object next() const {
    std::optional<Token> token;
    const auto take = [&](const Generation& generation) {
      if (!generation.wait_for(20ms)) return false;
      token = generation.next();
      return true;
    };
    while (!generation_.use(take)) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    if (!token) return nb::none();
    return nb::make_tuple(token->id, token->log_probability, token->likeliest);
  }

  std::int64_t cached_tokens() const {
    return generation_.use([](const Generation& generation) { return generation.cached_tokens(); });
  }

  void cancel() const {
    if (!is_live()) return;
    generation_.use([](const Generation& generation) { generation.cancel(); });
    mail_->calls.withdraw(ticket_);
  }

  void close() {
    cancel();
    generation_.give_up();
  }

 private:
  /// A fork may have left the mail's locks held.
  bool is_live() const { return generation_.is_usable() && getpid() == process_; }

  const pid_t process_ = getpid();
  std::shared_ptr<Mail> mail_;
  std::uint64_t ticket_;
  std::shared_ptr<std::atomic<bool>> watched_;
  Share<Generation> generation_;
};

struct Engine {
  Engine(Generator compiled, std::shared_ptr<Mail> box)
      : generator(std::move(compiled)), mail(std::move(box)) {}

  Share<Generator> generator;
  std::shared_ptr<Mail> mail;
};

std::unique_ptr<Engine> make_engine(const Core& core, const nb::bytes& model, const Mailbox& box,
                                    const nb::dict& given, std::int64_t context_length,
                                    std::size_t kv_cache_bytes, int queue_limit) {
  GeneratorOptions options{.compile = compile_options(given),
                           .context_length = context_length,
                           .kv_cache_bytes = kv_cache_bytes,
                           .queue_limit = queue_limit};
  // One call stands for all of a request's Python processors. Its parameter is the ticket.
  options.logits_processors["python"] = [mail = box.mail](std::string_view parameter) {
    const std::uint64_t ticket = std::stoull(std::string(parameter));
    return [mail, ticket](std::span<const std::int64_t> tokens, std::span<float> logits) {
      mail->calls.ask(ticket, tokens, logits);
    };
  };
  const std::string path(model.c_str(), model.size());
  const auto compile = [&] {
    const WithoutGil released;
    return Generator(core, path, std::move(options));
  };
  return std::make_unique<Engine>(compile(), box.mail);
}

std::vector<std::string> encoder_inputs(const Engine& engine) {
  std::vector<std::string> names;
  const auto look = [](const Generator& generator) { return generator.encoder_inputs(); };
  for (const TensorInfo& input : engine.generator.use(look)) names.push_back(input.name);
  return names;
}

template <class T>
Tensor copy_of(nb::handle given) {
  const auto array = nb::cast<nb::ndarray<const T, nb::c_contig, nb::device::cpu>>(given);
  return Tensor::copy(std::span(array.data(), array.size()),
                      {array.shape_ptr(), array.shape_ptr() + array.ndim()});
}

/// Of a dict of arrays, which become i64 or f32.
Tensors copy_arrays(const nb::dict& arrays) {
  Tensors tensors;
  for (const auto& [name, array] : arrays) {
    const bool is_real = nb::cast<nb::ndarray<nb::ro>>(array).dtype().code ==
                         static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float);
    tensors.set(nb::cast<std::string>(name),
                is_real ? copy_of<float>(array) : copy_of<std::int64_t>(array));
  }
  return tensors;
}

std::unique_ptr<Tokens> start(const Engine& engine, std::vector<std::int64_t> prompt,
                              const nb::dict& given, bool has_processors, std::uint64_t ticket) {
  GenerateOptions options;
  const auto read = [&]<class Field>(const char* name, Field& field) {
    if (given.contains(name)) field = nb::cast<Field>(given[name]);
  };
  read("max_tokens", options.max_tokens);
  read("stop_tokens", options.stop_tokens);
  read("logit_bias", options.logit_bias);
  read("repetition_penalty", options.repetition_penalty);
  read("presence_penalty", options.presence_penalty);
  read("frequency_penalty", options.frequency_penalty);
  read("temperature", options.temperature);
  read("top_k", options.top_k);
  read("top_p", options.top_p);
  read("min_p", options.min_p);
  read("seed", options.seed);
  read("log_probabilities", options.log_probabilities);
  read("priority", options.priority);
  read("cache_salt", options.cache_salt);
  read("cache_prompt", options.cache_prompt);
  if (given.contains("encoder_inputs"))
    options.encoder_inputs = copy_arrays(nb::cast<nb::dict>(given["encoder_inputs"]));
  if (has_processors) options.logits_processors.emplace_back("python", std::to_string(ticket));
  const auto watched = std::make_shared<std::atomic<bool>>(false);
  options.on_ready = [mail = engine.mail, watched, ticket] {
    if (watched->exchange(false)) mail->ready.post(ticket);
  };
  const auto generate = [&](const Generator& generator) {
    engine.mail->calls.enter(ticket);
    try {
      return generator.generate(std::move(prompt), std::move(options));
    } catch (...) {
      engine.mail->calls.withdraw(ticket);
      throw;
    }
  };
  return std::make_unique<Tokens>(engine.generator.use(generate), engine.mail, ticket, watched);
}

/// Waits for a call, and has `process(ticket, tokens, logits)` answer it with a failure's message,
/// or an empty one. Returns false once the mailbox is closed.
bool serve_call(const Mailbox& box, const nb::callable& process) {
  using Held = std::shared_ptr<ProcessorCalls::Call>;
  const std::shared_ptr<Mail> mail = box.mail;
  const Held call = [&] {
    const WithoutGil released;
    return mail->calls.take();
  }();
  if (!call) return false;
  const nb::capsule owner(new Held(call),
                          [](void* held) noexcept { delete static_cast<Held*>(held); });
  const auto array = [&]<class T>(std::vector<T>& values) {
    return nb::ndarray<nb::numpy, T>(values.data(), {values.size()}, owner);
  };
  const nb::object failure = process(call->ticket, array(call->tokens), array(call->logits));
  mail->calls.answer(*call, nb::cast<std::string>(failure));
  return true;
}

}  // namespace

void define_generation(nb::module_& module) {
  nb::class_<Mailbox>(module, "Mailbox")
      .def(nb::init<>())
      .def("serve_call", &serve_call)
      .def("take_ready",
           [](const Mailbox& self) {
             const std::shared_ptr<Mail> mail = self.mail;
             const WithoutGil released;
             return mail->ready.take();
           })
      // For a forked child. What the parent's threads left in it cannot be destroyed.
      .def("renew", [](const Mailbox& self) { std::construct_at(self.mail.get()); })
      .def("close", [](const Mailbox& self) {
        self.mail->calls.close();
        self.mail->ready.post(0);
      });

  nb::class_<Tokens>(module, "Tokens")
      .def("is_ready", &Tokens::is_ready)
      .def("next", &Tokens::next)
      .def("cached_tokens", &Tokens::cached_tokens)
      .def("cancel", &Tokens::cancel)
      .def("close", &Tokens::close);

  nb::class_<Engine>(module, "Engine")
      .def("start", &start)
      .def("encoder_inputs", &encoder_inputs)
      .def("close", [](Engine& self) { self.generator.give_up(); });
  module.def("make_engine", &make_engine);
}

}  // namespace plait::python
