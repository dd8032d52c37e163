#include "plait/c_api.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "plait/plait.h"
#include "runtime/api/named_options.h"
#include "runtime/process/status.h"

using plait::DataType;
using plait::Error;
using plait::Tensor;
using plait::Tensors;

namespace {

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw Error(plait::ErrorCode::invalid_argument, plait::base::str(parts...));
}

template <class T>
std::span<const T> list_of(const T* first, std::size_t count, std::string_view what) {
  if (first == nullptr && count > 0) reject(what, " is null");
  return {first, count};
}

template <class T>
T& not_null(T* pointer, std::string_view what) {
  if (pointer == nullptr) reject(what, " is null");
  return *pointer;
}

/// A copy of a struct that may be older or newer than this library's.
template <class T>
T read(const T* given, std::string_view what) {
  if (not_null(given, what).size <= sizeof(std::size_t))
    reject("the size of ", what, " is not set");
  T copy{};
  std::memcpy(&copy, given, std::min(given->size, sizeof(T)));
  return copy;
}

Tensor tensor_of(const PlaitTensor& given) {
  const std::span sizes = list_of(given.shape, given.rank, "an input's shape");
  const auto type = static_cast<DataType>(given.dtype);
  if (type != DataType::string)
    return Tensor::wrap(type, {sizes.begin(), sizes.end()}, given.data, given.byte_count);
  std::vector<std::string> texts;
  for (const auto [data, length] :
       list_of(static_cast<const PlaitText*>(given.data), given.byte_count / sizeof(PlaitText),
               "an input's data")) {
    const std::span text = list_of(data, length, "a text");
    texts.emplace_back(text.begin(), text.end());
  }
  return Tensor::strings(std::move(texts), {sizes.begin(), sizes.end()});
}

Tensors inputs_of(const PlaitInferArgs& args) {
  std::vector<plait::NamedTensor> inputs;
  for (const PlaitTensor* input : list_of(args.inputs, args.input_count, "'inputs'")) {
    const PlaitTensor given = read(input, "an input");
    inputs.push_back({&not_null(given.name, "an input's name"), tensor_of(given)});
  }
  return Tensors(std::move(inputs));
}

/// What C sees of a model's inputs or outputs. It refers to their names.
class Ports {
 public:
  explicit Ports(const std::vector<plait::TensorInfo>& infos) {
    for (const plait::TensorInfo& info : infos) {
      if (info.is_sequence || info.key_type != DataType::unknown) {
        throw Error(plait::ErrorCode::unsupported,
                    "'" + info.name + "' is a sequence or a map, and the C API has only tensors");
      }
      Entry& entry = entries_.emplace_back();
      for (const auto& [size, name] : info.shape) {
        entry.shape.push_back(size);
        entry.names.push_back(name.c_str());
      }
      entry.port = {sizeof(PlaitPort),
                    info.name.c_str(),
                    static_cast<std::int32_t>(info.type),
                    info.has_shape ? static_cast<std::int32_t>(info.shape.size()) : -1,
                    entry.shape.data(),
                    entry.names.data()};
    }
  }

  const PlaitPort* at(std::size_t index) const {
    return index < entries_.size() ? &entries_[index].port : nullptr;
  }

 private:
  struct Entry {
    plait::Shape shape;
    std::vector<const char*> names;
    PlaitPort port{};
  };

  std::deque<Entry> entries_;
};

}  // namespace

struct PlaitError {
  Error error;
};

struct PlaitModel {
  plait::Model model;
  Ports inputs{model.inputs()};
  Ports outputs{model.outputs()};
};

struct PlaitRequest {
  /// Both the submitter and the callback may be the first to have it.
  void track(const plait::Pending& submitted) {
    std::call_once(tracked, [&] { pending = submitted; });
  }

  void take(Tensors results) {
    const std::lock_guard lock(mutex);
    if (!outputs.empty()) return;
    std::vector<PlaitTensor> made;
    for (const auto& [name, tensor] : *(held = std::make_unique<Tensors>(std::move(results)))) {
      PlaitTensor& view = made.emplace_back(PlaitTensor{sizeof(PlaitTensor), name.c_str()});
      if (tensor.kind() == Tensor::Kind::none) continue;
      view.dtype = static_cast<std::int32_t>(tensor.type());
      view.rank = tensor.shape().size();
      view.shape = tensor.shape().data();
      view.data = tensor.data();
      view.byte_count = tensor.byte_size();
      if (tensor.kind() != Tensor::Kind::strings) continue;
      std::vector<PlaitText>& list = texts.emplace_back();
      for (const std::string& text : tensor.texts()) list.push_back({text.c_str(), text.size()});
      view.data = list.data();
      view.byte_count = list.size() * sizeof(PlaitText);
    }
    outputs = std::move(made);
  }

  /// The user's hold on it. A callback has another.
  std::shared_ptr<PlaitRequest> self;
  std::once_flag tracked;
  std::optional<plait::Pending> pending;
  std::mutex mutex;
  std::unique_ptr<Tensors> held;
  std::vector<std::vector<PlaitText>> texts;
  std::vector<PlaitTensor> outputs;
};

namespace {

template <class Body>
PlaitError* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return std::make_unique<PlaitError>(plait::core::current_error()).release();
  }
}

}  // namespace

const char* plait_version() { return PLAIT_VERSION; }

std::int32_t plait_error_code(const PlaitError* error) {
  return error != nullptr ? static_cast<std::int32_t>(error->error.code()) : PLAIT_OK;
}

const char* plait_error_message(const PlaitError* error) {
  return error != nullptr ? error->error.what() : "";
}

void plait_release_error(PlaitError* error) { const std::unique_ptr<PlaitError> owned(error); }

PlaitError* plait_compile(const PlaitModelSource* source, PlaitModel** model) {
  return guarded([&] {
    not_null(model, "'model'") = nullptr;
    const PlaitModelSource given = read(source, "the source");
    plait::CompileOptions options;
    for (const char* option : list_of(given.options, given.option_count, "'options'")) {
      const std::string_view text = &not_null(option, "an option");
      const std::size_t equals = text.find('=');
      if (equals == std::string_view::npos) reject("option '", text, "' must be name=value");
      plait::core::set_option(options, text.substr(0, equals), text.substr(equals + 1));
    }
    const plait::Core core;
    const auto* bytes = static_cast<const std::byte*>(given.bytes);
    *model = std::make_unique<PlaitModel>(
                 given.path != nullptr
                     ? core.compile(given.path, options)
                     : core.compile_bytes(list_of(bytes, given.byte_count, "'bytes'"), options))
                 .release();
  });
}

void plait_release_model(PlaitModel* model) { const std::unique_ptr<PlaitModel> owned(model); }

const PlaitPort* plait_model_input(const PlaitModel* model, std::size_t index) {
  return model != nullptr ? model->inputs.at(index) : nullptr;
}

const PlaitPort* plait_model_output(const PlaitModel* model, std::size_t index) {
  return model != nullptr ? model->outputs.at(index) : nullptr;
}

PlaitError* plait_infer(const PlaitModel* model, const PlaitInferArgs* args,
                        PlaitRequest** request) {
  return guarded([&] {
    not_null(request, "'request'") = nullptr;
    const PlaitInferArgs given = read(args, "the arguments");
    const auto made = std::make_shared<PlaitRequest>();
    made->take(
        not_null(model, "'model'").model.infer(inputs_of(given), {.priority = given.priority}));
    made->self = made;
    *request = made.get();
  });
}

PlaitError* plait_submit(const PlaitModel* model, const PlaitInferArgs* args,
                         PlaitRequest** request) {
  return guarded([&] {
    not_null(request, "'request'") = nullptr;
    const PlaitInferArgs given = read(args, "the arguments");
    const Tensors inputs = inputs_of(given);
    const plait::Model& compiled = not_null(model, "'model'").model;
    const auto made = std::make_shared<PlaitRequest>();
    plait::SubmitOptions options{.priority = given.priority};
    if (given.on_done != nullptr) {
      options.on_done = [made, given](const plait::Pending& pending) {
        made->track(pending);
        given.on_done(made.get(), given.context);
      };
    }
    // Before the callback can release it.
    made->self = made;
    *request = made.get();
    try {
      made->track(compiled.submit(inputs, std::move(options)));
    } catch (...) {
      made->self.reset();
      *request = nullptr;
      throw;
    }
  });
}

PlaitError* plait_wait(PlaitRequest* request) {
  return guarded([&] {
    if (const auto& pending = not_null(request, "'request'").pending) request->take(pending->get());
  });
}

void plait_cancel(PlaitRequest* request) {
  plait_release_error(guarded([&] {
    if (const auto& pending = not_null(request, "'request'").pending) pending->cancel();
  }));
}

const PlaitTensor* plait_output(PlaitRequest* request, std::size_t index) {
  const std::unique_ptr<PlaitError> error(plait_wait(request));
  return !error && index < request->outputs.size() ? &request->outputs[index] : nullptr;
}

void plait_release_request(PlaitRequest* request) {
  if (request != nullptr) const std::shared_ptr<PlaitRequest> last = std::move(request->self);
}
