#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "graph/onnx/import.h"
#include "runtime/compile/compiler.h"
#include "runtime/execute/runner.h"
#include "runtime/execute/signature.h"

namespace plait::core {

/// A model, compiled for a departure from its declared inputs, and for the values of its first
/// specialisation keys. See `onnx::Import::resume`.
struct Variant {
  /// `ready` is the model's program, if it has been compiled already.
  Variant(const Compiler& compiler, onnx::Import model, std::string key_values, int streams,
          Program* ready = nullptr);

  /// Checks a request against the program, whose ports `ports` has, and starts its frame.
  void bind(const Signature& ports, const Tensors& inputs, Work& work) const;

  /// Tells it from the model's other variants. Empty for the one that every request starts with.
  const std::string key;
  /// Set for the first program of a departure.
  std::unique_ptr<const Signature> signature;
  /// Set if `program` only computes the value of a further key.
  const std::function<onnx::Import(const ir::Value&)> resume;
  const std::string needed_key;
  const ir::Strings strings;
  const Program program;
  /// By stream, and for that stream's use alone. Null until it needs one.
  std::vector<std::unique_ptr<Runner>> runners;
  /// How many keys it is for.
  int depth = 0;
};

/// A model's variants that were used last. Any thread may use it.
class Variants {
 public:
  /// How many it keeps of those that give the model's outputs, and of those that compute a key.
  static constexpr std::size_t kMostFinal = 16;
  static constexpr std::size_t kMostPartial = 64;

  /// `reimport` is null for a model that allows no departures.
  Variants(const Compiler& compiler, onnx::Import model, onnx::Reimport reimport, int streams,
           Program* ready);

  bool allows_departures() const { return reimport_ != nullptr; }

  Variant& first() { return first_; }
  const Variant& first() const { return first_; }

  /// The variant for a value of the key that `parent` computes, compiled on this thread if it is
  /// new.
  std::shared_ptr<Variant> next(const Variant& parent, const Tensor& key_value);

  /// The same for a departure. A request that its operators refuse costs no compilation.
  std::shared_ptr<Variant> depart(const Departing& request);

  std::string describe() const;
  void append_profile(std::vector<StepProfile>& steps) const;

 private:
  std::shared_ptr<Variant> find(const std::string& key);
  void keep(const std::shared_ptr<Variant>& variant);

  const Compiler compiler_;
  const onnx::Reimport reimport_;
  Variant first_;
  /// Held while compiling, so that requests with the same new value compile it once.
  std::mutex compiling_;
  mutable std::mutex mutex_;
  /// The latest first.
  std::list<std::shared_ptr<Variant>> kept_;
};

}  // namespace plait::core
