#include <numeric>

#include "tests/plugins/drivers/mocks/cudnn.h"

namespace plait::mock::cuda {
namespace {

using Numbers = std::vector<std::int64_t>;

struct Tensor {
  std::size_t count() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  std::vector<float> values(bool as_tf32 = false) const {
    return load(type, address, count(), as_tf32);
  }
  int type = 0;
  /// With the channels second.
  Numbers sizes;
  const void* address = nullptr;
};

struct Window {
  Numbers pads, strides, dilations;
  std::int64_t first_tap;
};

float dot(const float* a, const float* b, std::int64_t count) {
  std::array<float, 16> sums{};
  std::int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    for (int lane = 0; lane < 16; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::inner_product(a + i, a + count, b + i, std::reduce(sums.begin(), sums.end()));
}

std::vector<float> convolve(const Tensor& x, const Tensor& w, const Numbers& out,
                            const Window& window, bool as_tf32) {
  const std::vector<float> image = x.values(as_tf32);
  const std::vector<float> weights = w.values(as_tf32);
  const std::int64_t size_k = w.sizes[1];
  const std::int64_t taps = w.sizes[2] * w.sizes[3];
  const std::int64_t filters_in_group = out[1] / (x.sizes[1] / size_k);
  std::vector<float> y(out[0] * out[1] * out[2] * out[3]);
  for (std::int64_t pixel = 0; pixel < out[0] * out[2] * out[3]; ++pixel) {
    for (std::int64_t step = 0; step < taps; ++step) {
      const std::int64_t tap = (step + window.first_tap) % taps;
      const std::int64_t row = pixel / out[3] % out[2] * window.strides[0] +
                               tap / w.sizes[3] * window.dilations[0] - window.pads[0];
      const std::int64_t column = pixel % out[3] * window.strides[1] +
                                  tap % w.sizes[3] * window.dilations[1] - window.pads[1];
      if (row < 0 || row >= x.sizes[2] || column < 0 || column >= x.sizes[3]) continue;
      const float* source =
          &image[((pixel / out[3] / out[2] * x.sizes[2] + row) * x.sizes[3] + column) * x.sizes[1]];
      for (std::int64_t filter = 0; filter < out[1]; ++filter) {
        y[pixel * out[1] + filter] += dot(source + filter / filters_in_group * size_k,
                                          &weights[(filter * taps + tap) * size_k], size_k);
      }
    }
  }
  return y;
}

}  // namespace

Command convolution_of(const Descriptor& graph, const Descriptor& arguments, std::int64_t first_tap,
                       bool as_tf32) {
  Command command;
  const auto bind = [&](const Descriptor& described) {
    Tensor tensor{static_cast<int>(described.one(Key::tensor_type)),
                  described.all(Key::tensor_sizes)};
    const Numbers& sizes = tensor.sizes;
    require(described.all(Key::tensor_strides) ==
                Numbers{sizes[1] * sizes[2] * sizes[3], 1, sizes[1] * sizes[3], sizes[1]},
            "the mock takes dense tensors with the channels last");
    const Numbers& ids = arguments.all(Key::argument_ids);
    const auto id = std::ranges::find(ids, described.one(Key::tensor_id));
    require(id != ids.end() && described.one(Key::tensor_is_virtual) == 0,
            "a graph's inputs and its output need memory");
    const std::uintptr_t address = arguments.all(Key::argument_addresses).at(id - ids.begin());
    require(address % described.one(Key::tensor_alignment) == 0,
            "a tensor must be aligned as it was described");
    tensor.address = reinterpret_cast<const void*>(address);
    command.touches.emplace_back(address,
                                 tensor.count() * (tensor.type == plait::cuda::kF32 ? 4 : 2));
    return tensor;
  };
  const Descriptor& head = graph.part(Key::graph_nodes);
  const Descriptor& settings = head.part(Key::convolution);
  require(settings.one(Key::convolution_mode) == plait::cuda::dnn::kCrossCorrelation,
          "ONNX does not flip the weights");
  const Window window{settings.all(Key::pads_before), settings.all(Key::strides),
                      settings.all(Key::dilations), first_tap};
  const Tensor x = bind(head.part(Key::convolution_x));
  const Tensor w = bind(head.part(Key::convolution_w));
  const Descriptor* result = &head.part(Key::convolution_y);
  const Numbers out = result->all(Key::tensor_sizes);
  for (const int axis : {0, 1}) {
    const std::int64_t room = x.sizes[axis + 2] + window.pads[axis] +
                              settings.all(Key::pads_after)[axis] -
                              (w.sizes[axis + 2] - 1) * window.dilations[axis] - 1;
    require(room >= 0 && out[axis + 2] == room / window.strides[axis] + 1,
            "the output's sizes must follow from the window");
  }
  // An addend, or none for ReLU.
  std::vector<std::optional<Tensor>> steps;
  for (std::size_t i = 1; i < graph.all(Key::graph_nodes).size(); ++i) {
    const Descriptor& node = graph.part(Key::graph_nodes, i);
    require(&node.part(Key::pointwise_x) == result && result->one(Key::tensor_is_virtual) != 0,
            "nodes must be joined by virtual tensors");
    const bool adds = node.part(Key::pointwise).one(Key::pointwise_mode) == plait::cuda::dnn::kAdd;
    steps.push_back(adds ? std::optional(bind(node.part(Key::pointwise_b))) : std::nullopt);
    result = &node.part(Key::pointwise_y);
  }
  command.run = [=, y = bind(*result)] {
    std::vector<float> values = convolve(x, w, out, window, as_tf32);
    for (const std::optional<Tensor>& addend : steps) {
      const std::vector<float> added = addend ? addend->values() : std::vector<float>();
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = addend ? values[i] + added[i % added.size()] : std::max(values[i], 0.0F);
    }
    store(y.type, y.address, values);
  };
  require(command.touches.size() == arguments.all(Key::argument_ids).size(),
          "the arguments must be the graph's tensors and no others");
  return command;
}

}  // namespace plait::mock::cuda
