#include "runtime/conform/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "base/fault.h"

namespace plait::conform {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// As integers, the large ones saturate to the limits of the type.
constexpr auto kExtremes = std::to_array<double>({std::numeric_limits<double>::quiet_NaN(),
                                                  kInfinity,
                                                  -kInfinity,
                                                  0.0,
                                                  -0.0,
                                                  1,
                                                  -1,
                                                  0.5,
                                                  -0.5,
                                                  1.5,
                                                  2.5,
                                                  1e-30,
                                                  80,
                                                  -80,
                                                  200,
                                                  -200,
                                                  5e9,
                                                  -7e9,
                                                  1e30,
                                                  -1e30});

// The standard's distributions differ between libraries; its engines do not.
double unit(std::mt19937_64& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

Tensor make_tensor(ir::DType dtype, Shape shape, const Fill& fill, std::mt19937_64& random) {
  Tensor tensor(static_cast<DataType>(dtype), std::move(shape));
  for (std::int64_t i = 0; i < static_cast<std::int64_t>(tensor.size()); ++i) {
    double value = 0;
    if (dtype == ir::DType::boolean) {
      value = static_cast<double>(random() % 2);
    } else if (fill.extremes && random() % 4 == 0) {
      value = kExtremes[random() % kExtremes.size()];
    } else if (ir::is_float(dtype)) {
      value = fill.low + unit(random) * (fill.high - fill.low);
    } else {
      value = std::floor(fill.low + unit(random) * (fill.high + 1 - fill.low));
    }
    ir::store_real(dtype, tensor.data(), i, value);
  }
  return tensor;
}

Fill fill_of(const Case& c, const std::string& input) {
  auto found = std::ranges::find(c.fills, input, &Fill::input);
  if (found == c.fills.end()) found = std::ranges::find(c.fills, "", &Fill::input);
  return found == c.fills.end() ? Fill() : *found;
}

std::int64_t size_in_run(const Case& c, const std::string& symbol, std::size_t run) {
  const auto found = std::ranges::find(c.sizes, symbol, &Sizes::first);
  if (found == c.sizes.end())
    base::fail(base::Code::internal, "the case has no sizes for ", symbol);
  return found->second[run % found->second.size()];
}

}  // namespace

std::vector<Run> make_runs(const Case& c, const ir::Graph& graph, std::uint64_t seed) {
  const std::string key = base::str(c.name, seed);
  std::seed_seq sequence(key.begin(), key.end());
  std::mt19937_64 random(sequence);
  // Even fixed sizes get a second run, on a workspace that the first has used.
  std::size_t count = 2;
  for (const auto& [symbol, values] : c.sizes) count = std::max(count, values.size());

  std::vector<Run> runs(count);
  for (std::size_t i = 0; i < count; ++i) {
    for (const std::string& symbol : graph.symbols) {
      runs[i].sizes +=
          base::str(runs[i].sizes.empty() ? "" : ", ", symbol, " = ", size_in_run(c, symbol, i));
    }
    if (graph.symbols.empty()) runs[i].sizes = base::str("run ", i);
    for (const ir::Port& port : graph.inputs) {
      const ir::Type& type = graph.type(port.value);
      Shape shape;
      for (const ir::Dim& dim : type.shape) {
        const auto symbol = dim.as_symbol();
        shape.push_back(symbol ? size_in_run(c, graph.symbols[*symbol], i) : dim.constant());
      }
      runs[i].inputs.set(port.name, make_tensor(type.dtype, shape, fill_of(c, port.name), random));
    }
  }
  return runs;
}

}  // namespace plait::conform
