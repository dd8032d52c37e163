#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plait/tensor.h"
#include "runtime/server/protocol/body.h"
#include "runtime/server/protocol/failure.h"

// An inference call, as both of the protocol's forms mean it.
namespace plait::server {

inline constexpr std::size_t kMostAxes = 32;

struct WantedOutput {
  std::string name;
  bool binary = true;
  /// Unless it is 0: so many of the highest elements, as Triton's classification gives them.
  std::uint64_t classes = 0;
};

struct InferRequest {
  std::string model;
  std::string version;  ///< Empty: the newest.
  std::string id;
  std::uint64_t priority = 0;  ///< 1 is the highest, and 0 the model's default.
  std::uint64_t timeout = 0;   ///< In microseconds; 0 for none.
  std::vector<NamedTensor> inputs;
  std::vector<WantedOutput> outputs;  ///< Empty: all.
  bool binary_outputs = true;         ///< For those that do not say.
};

struct Output {
  std::string name;
  Tensor tensor;
  bool binary = true;
};

struct InferResponse {
  std::optional<Failure> failure;
  std::string model;
  std::string version;
  std::string id;
  std::vector<Output> outputs;
  /// Instead, from a text route.
  std::string text;
};

/// An element type that the protocol has.
struct Datatype {
  DataType type;
  std::string_view name;
  std::string_view config_name;
};
/// Null if the protocol has no such type.
const Datatype* find_datatype(DataType type);
const Datatype& datatype_of(DataType type);

/// Throws if a request or one of its tensors has a parameter of an extension that is not here.
void check_parameter(std::string_view name, bool is_zero);

/// Throws if a request may not name so many inputs, or outputs.
void check_tensor_count(std::size_t count);

/// An input whose type and shape have been checked, and which is yet to get its elements.
class InputBuilder {
 public:
  /// Takes the tensor's size out of `room`, the bytes that the request may still have.
  InputBuilder(std::string_view name, std::string_view datatype, Shape shape, std::size_t& room);

  const Datatype& datatype() const { return *datatype_; }
  const Shape& shape() const { return shape_; }

  /// These take the next element, and throw if there is no place for it or the type cannot hold it.
  void add(std::int64_t value);
  void add(std::uint64_t value);
  void add(double value);
  void add(std::string_view text);
  /// Throws unless all have been added.
  NamedTensor finish();

  /// Instead: all at once, in the binary form. `bytes` are copied.
  NamedTensor from_binary(std::string_view bytes);

  template <class... Parts>
  [[noreturn]] void reject(const Parts&... parts) const {
    fail(Status::invalid, label(), parts...);
  }

 private:
  std::string label() const;
  void* next_place();

  std::string name_;
  const Datatype* datatype_ = nullptr;
  Shape shape_;
  std::size_t count_ = 1;
  std::size_t added_ = 0;
  std::shared_ptr<std::byte> elements_;
  std::vector<std::string> texts_;
};

/// A tensor's elements in the binary form: as they lie in memory, or each text after its size.
Body binary_form(const Tensor& tensor);

}  // namespace plait::server
