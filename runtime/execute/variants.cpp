#include "runtime/execute/variants.h"

#include <algorithm>

#include "base/fault.h"
#include "runtime/execute/packing.h"

namespace plait::core {
namespace {

/// Axes and scales are a few numbers. More would be a model's data.
constexpr std::size_t kLargestAnswer = 1 << 16;

ir::Value constant_of(const Tensor& tensor) {
  const auto copy = std::make_shared<const Tensor>(duplicate(tensor));
  return {{static_cast<ir::DType>(tensor.type()), {tensor.shape().begin(), tensor.shape().end()}},
          {copy, static_cast<const std::byte*>(copy->data())}};
}

}  // namespace

Variant::Variant(const Compiler& compiler, onnx::Import model, std::string answers, int streams,
                 Program* ready)
    : key(std::move(answers)),
      resume(std::move(model.resume)),
      question(std::move(model.question)),
      strings(std::move(model.strings)),
      program(ready != nullptr ? std::move(*ready)
                               : compiler.compile(std::move(model.graph),
                                                  resume        ? Compiler::Role::question
                                                  : key.empty() ? Compiler::Role::whole
                                                                : Compiler::Role::variant)),
      runners(streams) {}

Variants::Variants(Compiler compiler, onnx::Import model, int streams, Program* ready)
    : compiler_(std::move(compiler)), first_(compiler_, std::move(model), {}, streams, ready) {}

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
    return (other->resume != nullptr) == asks && ++count > (asks ? kMostAsking : kMostFinal);
  });
}

std::shared_ptr<Variant> Variants::next(const Variant& asker, const Tensor& answer) {
  if (answer.size() > kLargestAnswer) {
    base::fail(base::Code::invalid_argument, asker.question, " has ", answer.size(),
             " elements, and the limit is ", kLargestAnswer);
  }
  const std::string key =
      base::str(asker.key, answer.shape(),
              std::string_view(static_cast<const char*>(answer.data()), answer.byte_size()));
  if (auto variant = find(key)) return variant;
  const std::lock_guard lock(compiling_);
  if (auto variant = find(key)) return variant;
  try {
    auto variant = std::make_shared<Variant>(compiler_, asker.resume(constant_of(answer)), key,
                                             static_cast<int>(first_.runners.size()));
    variant->depth = asker.depth + 1;
    keep(variant);
    return variant;
  } catch (const base::Fault& fault) {
    const bool blames_model = fault.code() == base::Code::invalid_model;
    base::fail(blames_model ? base::Code::invalid_argument : fault.code(),
             "the model cannot run with what this request makes of ", asker.question, ": ",
             fault.what());
  }
}

std::string Variants::describe() const {
  if (!first_.resume) return first_.program.description;
  std::string text = base::str("The model is compiled for each value of ", first_.question,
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
