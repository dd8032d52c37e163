#include "runtime/cli/generated_inputs.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <initializer_list>

#include "plait/error.h"
#include "runtime/cli/elements.h"
#include "runtime/cli/text.h"

namespace plait::cli {
namespace {

bool mentions(std::string name, std::initializer_list<std::string_view> words) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::ranges::any_of(
      words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

std::int64_t usual_size(const TensorInfo& input, std::size_t axis) {
  const std::string& symbol = input.shape[axis].name;
  const std::size_t rank = input.shape.size();
  if (mentions(symbol, {"batch"}) || (axis == 0 && rank > 1)) return 1;
  // With an empty cache, a mask over the past and the present is as long as the present.
  if (mentions(symbol, {"past"}) && !mentions(symbol, {"+"})) return 0;
  if (rank == 4) {
    const bool channels_last = input.shape[3].size == 1 || input.shape[3].size == 3;
    return mentions(symbol, {"channel"}) || (axis == 1 && !channels_last) ? 3 : 224;
  }
  return 32;
}

/// Gives the element at a row-major index.
using Filler = std::function<double(std::size_t)>;

Filler filler_for(const std::string& name, const Tensor& tensor, std::mt19937& random) {
  const auto constant = [](double value) -> Filler { return [=](std::size_t) { return value; }; };
  const auto below = [&](unsigned limit) -> Filler {
    return [&random, limit](std::size_t) { return random() % limit; };
  };
  if (mentions(name, {"mask"})) return constant(1);
  // Above zero, for the sake of Log, Sqrt and Div.
  if (is_floating(tensor.type())) {
    return [&](std::size_t) { return static_cast<double>((random() % 1024) + 1) / 1024; };
  }
  if (tensor.type() == DataType::boolean) return constant(0);
  // Bytes are pixels or quantised values.
  if (tensor.type() == DataType::u8) return below(256);
  if (tensor.type() == DataType::i8) return below(128);
  if (mentions(name, {"type", "segment", "index", "indices"})) return constant(0);
  if (mentions(name, {"position"})) {
    const std::size_t length = tensor.shape().empty() ? 1 : tensor.shape().back();
    return [=](std::size_t index) { return index % length; };
  }
  // Even a vocabulary of letters has this many.
  if (mentions(name, {"ids", "token"})) return below(26);
  // Good as a length, a count and a divisor.
  return constant(1);
}

[[noreturn]] void refuse(const ShapeRange& range, const std::string& cause) {
  throw Error(ErrorCode::invalid_argument, "--shape " + range_text(range) + ": " + cause);
}

/// For an input whose rank the model leaves open.
std::vector<Dimension> open_shape(const TensorInfo& input, const std::vector<ShapeRange>& ranges) {
  const auto range = std::ranges::find(ranges, input.name, &ShapeRange::input);
  if (!input.is_sequence && range != ranges.end())
    return std::vector<Dimension>(range->axes.size());
  throw Error(ErrorCode::invalid_argument,
              "input '" + input.name +
                  (input.is_sequence ? "' is a sequence, which only C++ and Python can give"
                                     : "' has no declared shape: give it with --shape or -i"));
}

}  // namespace

InputGenerator::InputGenerator(std::vector<TensorInfo> inputs,
                               const std::vector<ShapeRange>& ranges)
    : inputs_(std::move(inputs)) {
  std::erase_if(inputs_, [](const TensorInfo& input) { return input.is_optional; });
  std::size_t unnamed = 0;
  for (TensorInfo& input : inputs_) {
    if (input.type == DataType::string)
      throw Error(ErrorCode::invalid_argument,
                  "input '" + input.name + "' holds strings, which only C++ and Python can give");
    if (input.key_type != DataType::unknown)
      throw Error(ErrorCode::invalid_argument,
                  "input '" + input.name + "' is a map, which only C++ and Python can give");
    if (!input.has_shape) input.shape = open_shape(input, ranges);
    for (Dimension& axis : input.shape) {
      if (axis.size < 0 && axis.name.empty()) axis.name = "?" + std::to_string(unnamed++);
    }
  }
  for (const ShapeRange& range : ranges) restrict_to(range);
  for (const TensorInfo& input : inputs_) {
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis].size >= 0) continue;
      const std::int64_t size = usual_size(input, axis);
      symbols_.try_emplace(input.shape[axis].name, SizeRange{size, size});
    }
  }
}

void InputGenerator::restrict_to(const ShapeRange& range) {
  const auto input = std::ranges::find(inputs_, range.input, &TensorInfo::name);
  if (input == inputs_.end()) {
    std::string names;
    for (const TensorInfo& other : inputs_)
      names += (names.empty() ? "'" : ", '") + other.name + "'";
    refuse(range, "the model has no input '" + range.input + "'; it has " +
                      (names.empty() ? "none" : names));
  }
  const std::string mismatch = "input '" + input->name + "' has shape " + shape_text(input->shape);
  if (range.axes.size() != input->shape.size()) refuse(range, mismatch);

  for (std::size_t i = 0; i < range.axes.size(); ++i) {
    const Dimension& axis = input->shape[i];
    const SizeRange asked = range.axes[i];
    if (axis.size >= 0) {
      if (asked != SizeRange{axis.size, axis.size}) refuse(range, mismatch);
      continue;
    }
    SizeRange& allowed = symbols_.try_emplace(axis.name, asked).first->second;
    const SizeRange both{std::max(allowed.low, asked.low), std::min(allowed.high, asked.high)};
    if (both.low > both.high) refuse(range, axis.name + " is already " + range_text(allowed));
    allowed = both;
  }
}

Tensors InputGenerator::next() {
  std::map<std::string, std::int64_t> sizes;
  for (const auto& [symbol, range] : symbols_) {
    sizes[symbol] = std::uniform_int_distribution(range.low, range.high)(random_);
  }
  Tensors request;
  for (const TensorInfo& input : inputs_) {
    Shape shape;
    for (const Dimension& axis : input.shape) {
      shape.push_back(axis.size >= 0 ? axis.size : sizes[axis.name]);
    }
    Tensor tensor(input.type, std::move(shape));
    const Filler filler = filler_for(input.name, tensor, random_);
    for (std::size_t i = 0; i < tensor.size(); ++i) set_element(tensor, i, filler(i));
    request.set(input.name, std::move(tensor));
  }
  return request;
}

std::vector<ShapeRange> InputGenerator::shapes() const {
  std::vector<ShapeRange> shapes;
  for (const TensorInfo& input : inputs_) {
    ShapeRange& range = shapes.emplace_back(ShapeRange{.input = input.name});
    for (const Dimension& axis : input.shape) {
      range.axes.push_back(axis.size >= 0 ? SizeRange{axis.size, axis.size}
                                          : symbols_.at(axis.name));
    }
  }
  return shapes;
}

bool InputGenerator::has_one_shape() const {
  return std::ranges::all_of(
      symbols_, [](const auto& symbol) { return symbol.second.low == symbol.second.high; });
}

}  // namespace plait::cli
