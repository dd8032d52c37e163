#include "runtime/execute/variants.h"

#include <algorithm>

#include "base/fault.h"
#include "graph/shape/last_symbol.h"
#include "runtime/execute/packing.h"

namespace plait::core {
namespace {

/// Axes and scales are a few numbers. More would be a model's data.
constexpr std::size_t kLargestKey = 1 << 16;

ir::Value constant_of(const Tensor& tensor) {
  const auto copy = std::make_shared<const Tensor>(duplicate(tensor));
  return {{static_cast<ir::DType>(tensor.type()), {tensor.shape().begin(), tensor.shape().end()}},
          {copy, static_cast<const std::byte*>(copy->data())}};
}

/// Throws unless the inputs meet the requirements that their own sizes decide.
void check_sizes(const onnx::Import& model, const Tensors& inputs) {
  std::vector<Tensor> ports(model.graph.inputs.size());
  Texts texts;
  const std::vector<std::int64_t> symbols = Signature(model).bind(inputs, ports, texts);
  SizeChecks checks;
  ir::LastSymbol last;
  for (const ir::Requirement& requirement : model.graph.requirements) {
    const int symbol = last.of(std::array{requirement.lhs, requirement.rhs});
    if (symbol < 0 || !ir::is_internal(model.graph.symbols, symbol)) checks.add(requirement);
  }
  checks.check(symbols, SymbolNames(model.graph));
}

}  // namespace

Variant::Variant(const Compiler& compiler, onnx::Import model, std::string key_values, int streams,
                 Program* ready)
    : key(std::move(key_values)),
      resume(std::move(model.resume)),
      needed_key(std::move(model.needed_key)),
      strings(std::move(model.strings)),
      program(ready != nullptr ? std::move(*ready)
                               : compiler.compile(std::move(model.graph),
                                                  resume        ? Compiler::Role::key
                                                  : key.empty() ? Compiler::Role::whole
                                                                : Compiler::Role::variant)),
      runners(streams) {}

void Variant::bind(const Signature& ports, const Tensors& inputs, Work& work) const {
  Frame& frame = work.frame;
  work.input_count = program.input_count;
  frame.tensors.resize(program.tensor_count);
  frame.symbols = ports.bind(inputs, frame.tensors, work.texts);
  work.texts.use_constants(strings);
  program.checks.check(frame.symbols, program.symbols);
}

Variants::Variants(const Compiler& compiler, onnx::Import model, onnx::Reimport reimport,
                   int streams, Program* ready)
    : compiler_(reimport ? compiler.sharing_weights() : compiler),
      reimport_(std::move(reimport)),
      first_(compiler_, std::move(model), {}, streams, ready) {}

std::shared_ptr<Variant> Variants::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(kept_, key, &Variant::key);
  if (found == kept_.end()) return nullptr;
  kept_.splice(kept_.begin(), kept_, found);
  return kept_.front();
}

void Variants::keep(const std::shared_ptr<Variant>& variant) {
  const bool asks = variant->resume != nullptr;
  std::size_t count = 0;
  const std::lock_guard lock(mutex_);
  kept_.push_front(variant);
  kept_.remove_if([&](const std::shared_ptr<Variant>& other) {
    return (other->resume != nullptr) == asks && ++count > (asks ? kMostPartial : kMostFinal);
  });
}

std::shared_ptr<Variant> Variants::next(const Variant& parent, const Tensor& key_value) {
  if (key_value.size() > kLargestKey) {
    base::fail(base::Code::invalid_argument, parent.needed_key, " has ", key_value.size(),
               " elements, and the limit is ", kLargestKey);
  }
  const std::string key = base::str(
      parent.key, key_value.shape(),
      std::string_view(static_cast<const char*>(key_value.data()), key_value.byte_size()));
  if (auto variant = find(key)) return variant;
  const std::lock_guard lock(compiling_);
  if (auto variant = find(key)) return variant;
  try {
    auto variant = std::make_shared<Variant>(compiler_, parent.resume(constant_of(key_value)), key,
                                             static_cast<int>(first_.runners.size()));
    variant->depth = parent.depth + 1;
    keep(variant);
    return variant;
  } catch (const base::Fault& fault) {
    const bool blames_model = fault.code() == base::Code::invalid_model;
    base::fail(blames_model ? base::Code::invalid_argument : fault.code(),
               "the model cannot run with what this request makes of ", parent.needed_key, ": ",
               fault.what());
  }
}

std::shared_ptr<Variant> Variants::depart(const Departing& request) {
  // Any other key starts with a shape.
  std::string key = "departure";
  for (const std::string& name : request.departure.fed)
    key += base::str(" ", name.size(), ":", name);
  for (const auto& [axis, nth] : request.departure.other_sizes)
    key += base::str(" ", axis.first.size(), ":", axis.first, " ", axis.second, "=", nth);
  key += ";";
  if (auto variant = find(key)) return variant;
  check_sizes(reimport_(request.departure, /*shapes_only=*/true), request.inputs);
  const std::lock_guard lock(compiling_);
  if (auto variant = find(key)) return variant;
  onnx::Import model = reimport_(request.departure, /*shapes_only=*/false);
  auto signature = std::make_unique<const Signature>(model);
  auto variant = std::make_shared<Variant>(compiler_, std::move(model), key,
                                           static_cast<int>(first_.runners.size()));
  variant->signature = std::move(signature);
  keep(variant);
  return variant;
}

std::string Variants::describe() const {
  if (!first_.resume) return first_.program.description;
  std::string text = base::str("The model is compiled for each value of ", first_.needed_key,
                               ", when a request first has it. This computes that value.\n\n",
                               first_.program.description);
  const std::lock_guard lock(mutex_);
  const auto latest = std::ranges::find_if(kept_, [](const auto& kept) { return !kept->resume; });
  if (latest == kept_.end()) return text;
  return text + "\nThis is the model as the latest request had it.\n\n" +
         (*latest)->program.description;
}

void Variants::append_profile(std::vector<StepProfile>& steps) const {
  first_.program.append_profile(steps);
  const std::lock_guard lock(mutex_);
  std::vector<const Variant*> sorted;
  for (const auto& variant : kept_) sorted.push_back(variant.get());
  std::ranges::sort(sorted, {}, &Variant::key);
  for (const Variant* variant : sorted) variant->program.append_profile(steps);
}

}  // namespace plait::core
