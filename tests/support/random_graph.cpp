#include "tests/support/random_graph.h"

#include <array>
#include <cmath>

#include "graph/ir/builder.h"
#include "tests/support/tensors.h"

namespace plait::test {
namespace {

using ir::Op;
using ir::ValueId;
using Axes = std::vector<std::int64_t>;

/// Every value in the pool is [n, s, width].
class Generator {
 public:
  Generator(ir::Graph& graph, std::mt19937& random) : b_(graph), random_(random) {}

  void generate() {
    for (const char* name : {"x", "z"})
      pool_.push_back(b_.input(name, {ir::DType::f32, {n_, s_, 8}}));
    constexpr std::array kMoves{&Generator::linear,    &Generator::linear,  &Generator::unary,
                                &Generator::binary,    &Generator::norm,    &Generator::gelu,
                                &Generator::attention, &Generator::shuffle, &Generator::convolution,
                                &Generator::reduce,    &Generator::cut};
    for (int left = 3 + pick(10); left > 0; --left) {
      const ValueId x = pick(3) > 0 ? pool_.back() : any();
      pool_.push_back((this->*kMoves[pick(kMoves.size())])(x));
    }
    b_.output("last", pool_.back());
    if (pick(2) == 0) b_.output("inner", pick(2) == 0 ? any() : any_node());
  }

 private:
  int pick(std::size_t count) { return static_cast<int>(random_() % count); }
  ValueId any() { return pool_[pick(pool_.size())]; }
  ValueId any_node() { return b_.graph().nodes[pick(b_.graph().nodes.size())].output; }
  std::int64_t width(ValueId x) const { return b_.shape(x)[2].constant(); }
  ValueId number(double value) { return b_.scalar(ir::DType::f32, value); }

  ValueId weights(const Axes& extents, double scale = 1) {
    const std::int64_t count = base::element_count(extents);
    auto data = base::allocate(count * sizeof(float));
    for (std::int64_t i = 0; i < count; ++i) {
      ir::store_real(ir::DType::f32, data.get(), i, scale * (pick(2001) - 1000) / 1000);
    }
    return b_.constant({ir::DType::f32, {extents.begin(), extents.end()}}, std::move(data));
  }

  ValueId project(ValueId x, std::int64_t to) {
    const ValueId y = b_.add(Op::matmul, {x, weights({width(x), to}, 1 / std::sqrt(width(x)))});
    return pick(2) == 0 ? y : b_.add(Op::add, {weights({to}), y});
  }

  ValueId linear(ValueId x) { return project(x, std::array{1, 8, 8, 19, 40}[pick(5)]); }

  ValueId unary(ValueId x) {
    return b_.add(
        std::array{Op::relu, Op::relu, Op::tanh, Op::sigmoid, Op::neg, Op::abs, Op::erf}[pick(7)],
        {x});
  }

  ValueId binary(ValueId x) {
    ValueId other = any();
    if (width(other) != width(x) && width(other) != 1)
      other = pick(2) == 0 ? b_.add(Op::neg, {weights({width(x)})}) : number(pick(3));
    if (pick(2) == 0) std::swap(x, other);
    return b_.add(std::array{Op::add, Op::add, Op::sub, Op::mul, Op::min, Op::max}[pick(6)],
                  {x, other});
  }

  ValueId norm(ValueId x) {
    if (pick(3) == 0) return b_.add(Op::layer_norm, {x}, {{"axis", 1 + pick(2)}, {"epsilon", 0.1}});
    const ir::Attrs last{{"axes", 2}};
    const ValueId centred = b_.add(Op::sub, {x, b_.add(Op::reduce_mean, {x}, last)});
    const ValueId variance = b_.add(Op::reduce_mean, {b_.add(Op::pow, {centred, number(2)})}, last);
    const ValueId normal =
        b_.add(Op::div, {centred, b_.add(Op::sqrt, {b_.add(Op::add, {variance, number(0.1)})})});
    const ValueId scaled = b_.add(Op::mul, {normal, weights({width(x)})});
    return b_.add(Op::add, {scaled, weights({width(x)})});
  }

  ValueId gelu(ValueId x) { return ir::expand(b_, {Op::gelu, {x}, 0, {{"tanh", pick(2)}}}); }

  ValueId attention(ValueId x) {
    const auto heads = [&](const Axes& perm) {
      return b_.transpose(b_.reshape(project(x, 8), {n_, s_, 2, 4}), perm);
    };
    const ValueId q = heads({0, 2, 1, 3});
    ValueId scores = b_.add(Op::div, {b_.add(Op::matmul, {q, heads({0, 2, 3, 1})}), number(2)});
    if (pick(2) == 0)
      scores = b_.add(Op::add, {scores, b_.reshape(project(any(), 1), {n_, 1, 1, s_})});
    const ValueId shares = b_.add(Op::softmax, {scores}, {{"axis", 3}});
    const ValueId mixed = b_.add(Op::matmul, {shares, heads({0, 2, 1, 3})});
    return b_.reshape(b_.transpose(mixed, {0, 2, 1, 3}), {n_, s_, 8});
  }

  ValueId shuffle(ValueId x) {
    const ir::Shape shape = b_.shape(x);
    if (pick(2) == 0) return b_.reshape(unary(b_.reshape(x, {n_ * s_, width(x)})), shape);
    const ValueId turned = b_.transpose(x, {2, 0, 1});
    return b_.transpose(pick(2) == 0 ? turned : unary(turned), {1, 2, 0});
  }

  ValueId convolution(ValueId x) {
    const std::int64_t reach = pick(2);
    ValueId y = b_.add(Op::conv,
                       {b_.transpose(x, {0, 2, 1}),
                        weights({8, width(x), 2 * reach + 1}, 1 / std::sqrt(width(x)))},
                       {{"strides", 1},
                        {"dilations", 1},
                        {"pads_before", reach},
                        {"pads_after", reach},
                        {"groups", 1}});
    for (int left = pick(3); left > 0; --left)
      y = b_.add(pick(2) == 0 ? Op::mul : Op::add, {y, weights({8, 1})});
    return b_.transpose(pick(2) == 0 ? y : unary(y), {0, 2, 1});
  }

  ValueId reduce(ValueId x) {
    if (pick(2) == 0) return b_.add(Op::softmax, {x}, {{"axis", pick(3)}});
    const Op op = pick(2) == 0 ? Op::reduce_mean : Op::reduce_max;
    return b_.add(Op::sub, {x, b_.add(op, {x}, {{"axes", pick(3)}})});
  }

  ValueId cut(ValueId x) {
    const ValueId joined = b_.add(Op::concat, {x, any()}, {{"axis", 2}});
    const std::int64_t step = pick(2) == 0 ? 1 : -1;
    return b_.add(Op::slice, {joined},
                  {{"starts", Axes{0, 0, step > 0 ? 1 : width(x)}},
                   {"steps", Axes{1, 1, step}},
                   {"shape", b_.shape(x)}});
  }

  ir::Builder b_;
  std::mt19937& random_;
  const ir::Dim n_ = b_.symbol("n");
  const ir::Dim s_ = b_.symbol("s");
  std::vector<ValueId> pool_;
};

}  // namespace

ir::Graph random_graph(std::mt19937& random) {
  ir::Graph graph;
  Generator(graph, random).generate();
  return graph;
}

Tensors random_inputs(std::mt19937& random) {
  const Shape shape{std::array{0, 1, 1, 1, 2, 3}[random() % 6],
                    std::array{1, 2, 5, 7, 16, 33}[random() % 6], 8};
  return {{"x", random_floats(shape, random)}, {"z", random_floats(shape, random)}};
}

testing::AssertionResult agree(const Tensors& found, const Tensors& expected) {
  for (const auto& [name, wanted] : expected) {
    if (found[name].shape() != wanted.shape())
      return testing::AssertionFailure() << name << " has another shape";
    float largest = 1;
    for (const float value : wanted.values<float>()) largest = std::max(largest, std::abs(value));
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const float a = found[name].values<float>()[i];
      const float b = wanted.values<float>()[i];
      if (a != b && !(std::abs(a - b) <= 1e-4F * largest) && !(std::isnan(a) && std::isnan(b))) {
        return testing::AssertionFailure() << name << "[" << i << "] is " << a << ", not " << b;
      }
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace plait::test
