// Uses what the template leaves out of the public SDK, and misuses it on request.
#include <algorithm>
#include <numeric>

#include "plait/sdk.h"

namespace {

namespace sdk = plait::sdk;
using std::int64_t;

/// Writes its prototype's numbers, and then the values of its scalars.
struct Report {
  struct Params {
    std::vector<double> numbers;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.numbers.insert(params.numbers.end(), shapes.scalars.begin(), shapes.scalars.end());
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& /*workspace*/) const {
    std::ranges::copy(params.numbers, io.output<double>());
  }
};

std::vector<double> settings_of(const sdk::Node& node) {
  std::vector<double> numbers = node.reals("floats");
  for (const int64_t value : node.integers("ints")) numbers.push_back(static_cast<double>(value));
  for (const std::string& text : node.texts("strings")) numbers.push_back(std::stod(text));
  numbers.push_back(static_cast<double>(node.integer("int", -1)));
  numbers.push_back(node.real("float", -2));
  numbers.push_back(std::stod(node.text("string", "-3")));
  return numbers;
}

constexpr sdk::Operator kSettings{
    "test", "Settings",
    [](const sdk::Node& node) -> std::vector<sdk::Value> {
      return {{sdk::DataType::f64, {std::ssize(settings_of(node))}}};
    },
    [](const sdk::Node& node) { return sdk::Step({}, Report(), {settings_of(node)}); }};

std::vector<sdk::Size> sizes_of(const sdk::Node& node) {
  const sdk::Size n = node.input(0).shape.at(0);
  return {n + 2, 1 - n, n * n, (0 - n) / 2, min(n, 4), max(n, 4), sdk::Size(-7) / 2};
}

constexpr sdk::Operator kSizes{
    "test", "Sizes",
    [](const sdk::Node& node) -> std::vector<sdk::Value> {
      node.require_at_most(node.input(0).shape.at(0), 100);
      return {{sdk::DataType::f64, {std::ssize(sizes_of(node))}}};
    },
    [](const sdk::Node& node) { return sdk::Step({.scalars = sizes_of(node)}, Report()); }};

/// (a: [n, w], left out, b: [m, w], scale: a constant []): the rows of both, times `scale`.
struct Stack {
  struct Params {
    int64_t first = 0;
    int64_t all = 0;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.first = shapes.inputs[0][0] * shapes.inputs[0][1];
    params.all = params.first + shapes.inputs[2][0] * shapes.inputs[2][1];
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    if (io.inputs[1] != nullptr || io.inputs[3] != nullptr) throw std::logic_error("not withheld");
    auto* both = workspace.scratch<float>(params.all);
    std::copy_n(io.input<float>(0), params.first, both);
    std::copy_n(io.input<float>(2), params.all - params.first, both + params.first);
    workspace.threads().for_each(
        params.all, [&](int64_t i, int /*thread*/) { io.output<float>()[i] = both[i] * scale; });
  }

  float scale = 0;
};

constexpr sdk::Operator kStack{
    "test", "Stack",
    [](const sdk::Node& node) -> std::vector<sdk::Value> {
      const auto& a = node.input(0).shape;
      const auto& b = node.input(2).shape;
      node.require_equal(a.at(1), b.at(1));
      return {{sdk::DataType::f32, {a[0] + b[0], a[1]}}};
    },
    [](const sdk::Node& node) {
      return sdk::Step({.packed = {3}}, Stack{*static_cast<const float*>(node.input(3).data)});
    }};

struct Throws {
  struct Params {};

  void update(Params& /*params*/, const sdk::Shapes& /*shapes*/) const {}

  void run(const Params& /*params*/, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    if (io.input<float>(0)[0] < 0) workspace.scratch<float>(std::size_t{1} << 60);
    workspace.threads().for_each(8, [](int64_t index, int /*thread*/) {
      if (index == 5) throw std::runtime_error("the kernel gave up");
    });
  }
};

constexpr sdk::Operator kFaulty{"test", "Faulty",
                                [](const sdk::Node& node) -> std::vector<sdk::Value> {
                                  const std::string fault = node.text("fault");
                                  const sdk::Value& x = node.input(0);
                                  if (fault == "infer")
                                    throw std::invalid_argument("the shape function gave up");
                                  if (fault == "type") return {{static_cast<sdk::DataType>(99)}};
                                  if (fault == "negative") return {{x.type, {-1}}};
                                  if (fault == "overflow")
                                    return {{x.type, {x.shape[0] * (1LL << 62) * 4}}};
                                  return {x};
                                },
                                [](const sdk::Node& node) {
                                  const std::string fault = node.text("fault");
                                  if (fault == "lower") throw 7;
                                  sdk::StepSpec spec{.row_axes = fault == "rows" ? 2 : 0};
                                  if (fault == "packed") spec.packed = {0};
                                  return sdk::Step(spec, Throws());
                                }};

/// A slice of a list of f32.
struct Slice {
  struct Params {
    int64_t start = 0;
    int64_t count = 0;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    params = {shapes.scalars[0], shapes.outputs[0][0]};
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& /*workspace*/) const {
    for (int64_t i = 0; i < params.count; ++i)
      io.output<float>()[i] = io.input<float>(0)[params.start + i * step];
  }

  int64_t step = 1;
};

std::string decline(const sdk::Node& node) {
  const bool slices =
      node.op() == "slice" && node.output().rank() == 1 && node.output().type == sdk::DataType::f32;
  return slices || node.op() == "reshape" ? "" : "it only slices";
}

sdk::Step lower(const sdk::Node& node) {
  return {{.scalars = node.sizes("starts")}, Slice{node.integer("steps")}};
}

constexpr sdk::Device kProbe{"probe", "Slices", decline, lower};
constexpr sdk::Device kUnplugged{"probe:1", "", decline,
                                 lower,     0,  []() noexcept { return "its cable is out"; }};

}  // namespace

const PlaitPlugin* plait_plugin(const PlaitHost* /*host*/) {
  return sdk::export_plugin<kSettings, kProbe, kSizes, kStack, kFaulty, kUnplugged>();
}
