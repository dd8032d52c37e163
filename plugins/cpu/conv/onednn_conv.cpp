// Convolutions on oneDNN. Its primitives are made for one shape, so each stream keeps the few that
// it used last; the packed weights are the kernel's, and shared.
#include <oneapi/dnnl/dnnl_threadpool.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <list>
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <utility>

#include "base/fault.h"
#include "kernels/cpu/elementwise/chain.h"
#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/epilogue.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;
constexpr auto kF32 = dnnl::memory::data_type::f32;

constexpr std::size_t kShapesPerKernel = 4;
// oneDNN's own cache, one for the process, lets streams and equal layers share generated code. By
// default it grows to 1,024 primitives, which is hundreds of megabytes under changing shapes.
constexpr int kSharedPrimitives = 32;

/// Runs oneDNN's parallel loops on the threads that the host lends. oneDNN makes one task for each
/// thread that it knows of, so it is told that there are `tasks`.
class LentThreads final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  LentThreads(sdk::ThreadPool threads, int tasks) : threads_(threads), tasks_(tasks) {}

  int get_num_threads() const override { return tasks_; }
  bool get_in_parallel() const override { return in_parallel_; }
  std::uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    // The pool cannot be entered from one of its own tasks.
    if (in_parallel_) {
      for (int index = 0; index < count; ++index) task(index, count);
      return;
    }
    in_parallel_ = true;
    // No exception may pass through oneDNN.
    try {
      if (!error_) {
        run_tasks(threads_, count, [&](std::int64_t index, int /*thread*/) {
          task(static_cast<int>(index), count);
        });
      }
    } catch (...) {
      error_ = std::current_exception();
    }
    in_parallel_ = false;
  }

  /// Throws what has stopped a loop, if anything has.
  void check() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  sdk::ThreadPool threads_;
  int tasks_;
  std::exception_ptr error_;
  bool in_parallel_ = false;
};

Layout dense_layout(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (std::size_t axis = dims.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * dims[axis];
  return {dims, kF32, strides};
}

dnnl::primitive_attr with_own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

[[noreturn]] void fail_with(const dnnl::error& error) {
  base::fail(
      error.status == dnnl_out_of_memory ? base::Code::out_of_memory : base::Code::unsupported,
      "oneDNN ", error.what());
}

class OnednnConvKernel {
 public:
  struct Params {
    std::vector<std::int64_t> input;
    std::vector<std::int64_t> output;
    std::vector<std::int64_t> pads;  ///< Those before, then those after.

    bool operator==(const Params&) const = default;
  };

  /// It reads the weights from its second input, unless `pack` gives it some.
  OnednnConvKernel(const ir::Graph& graph, const ir::Node& node, FusedEpilogue epilogue,
                   int threads)
      : threads_(threads),
        channels_last_(node.attrs.flag("channels_last")),
        strides_(node.attrs.integers("strides")),
        gaps_(node.attrs.integers("dilations")),
        epilogue_(std::move(epilogue)) {
    for (std::int64_t& gap : gaps_) --gap;
    Dims dims = graph.extents(node.inputs[1]);
    if (const std::int64_t groups = node.attrs.integer("groups"); groups > 1) {
      dims[0] /= groups;
      dims.insert(dims.begin(), groups);
    }
    weight_layout_ = dense_layout(dims);
  }

  /// Keeps `weights` in the layout that oneDNN wants for requests like `example`.
  void pack(const void* weights, const Params& example, WeightStore& store) {
    const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    const Layout layout = describe(engine, example, threads_).weights_desc();
    const auto floats = static_cast<std::int64_t>(layout.get_size() / sizeof(float));
    weights_ = store.make(floats, [&](float* packed) {
      LentThreads caller(sdk::ThreadPool(), 1);
      dnnl::memory from = borrow(weight_layout_, engine, weights);
      dnnl::memory to = borrow(layout, engine, packed);
      dnnl::reorder(from, to).execute(dnnl::threadpool_interop::make_stream(engine, &caller), from,
                                      to);
    });
    weight_layout_ = layout;
  }

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.input.assign(shapes.inputs[0].begin(), shapes.inputs[0].end());
    params.output.assign(shapes.outputs[0].begin(), shapes.outputs[0].end());
    params.pads.assign(shapes.scalars.begin(), shapes.scalars.end());
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    try {
      if (volume(params.input) == 0) {
        convolve_padding(params, io);
      } else {
        execute(params, io, workspace);
      }
    } catch (const dnnl::error& error) {
      fail_with(error);
    }
    // Not a post-op: oneDNN's relu turns a NaN into 0.
    const ActivationChain* fused_activation = epilogue_.bind(io).fused_activation;
    if (epilogue_.activation() == Activation::none && fused_activation == nullptr) return;
    split(workspace.threads(), {0, volume(params.output)}, kElementWork,
          [&](Range part, int /*thread*/) {
            float* results = io.output<float>() + part.begin;
            apply_activation(epilogue_.activation(), results, part.size());
            if (fused_activation != nullptr)
              fused_activation->apply(results, 1, part.size(), part.size());
          });
  }

 private:
  struct Primitives {
    Params shape;
    int tasks = 1;
    dnnl::convolution_forward::primitive_desc description;
    dnnl::convolution_forward convolution;
    /// Only if this shape wants the weights in another layout than they have.
    dnnl::reorder reorder;
    Layout reorder_scratchpad;
  };

  struct Handles {
    dnnl::engine engine{dnnl::engine::kind::cpu, 0};
    std::list<Primitives> recent;  ///< The latest first.
  };

  /// oneDNN refuses an empty image, whose windows all sum to 0.
  void convolve_padding(const Params& params, const sdk::Bindings& io) const {
    const Epilogue epilogue = epilogue_.bind(io);
    const std::int64_t filters = channels_last_ ? params.output.back() : params.output[1];
    const std::int64_t run = channels_last_ ? 1 : volume(std::span(params.output).subspan(2));
    const std::int64_t count = volume(params.output);
    for (std::int64_t i = 0; i < count; ++i) {
      io.output<float>()[i] = (epilogue_.has_bias() ? epilogue.bias[i / run % filters] : 0) +
                              (epilogue_.has_residual() ? epilogue.residual[i] : 0);
    }
  }

  /// oneDNN takes every buffer as writable, and writes only to outputs.
  static dnnl::memory borrow(const Layout& layout, const dnnl::engine& engine, const void* data) {
    return {layout, engine, std::bit_cast<void*>(data)};
  }

  Layout image_layout(Dims dims) const {
    if (!channels_last_) return dense_layout(dims);
    using Tag = dnnl::memory::format_tag;
    std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
    return {dims, kF32, std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}[dims.size() - 3]};
  }

  dnnl::convolution_forward::primitive_desc describe(const dnnl::engine& engine,
                                                     const Params& params, int threads) const {
    // A setting of the calling thread, which primitives size their scratchpads by.
    dnnl_threadpool_interop_set_max_concurrency(threads);
    const Layout output = image_layout(params.output);
    dnnl::post_ops epilogue;
    if (epilogue_.has_residual()) epilogue.append_binary(dnnl::algorithm::binary_add, output);
    dnnl::primitive_attr attributes = with_own_scratchpad();
    attributes.set_post_ops(epilogue);
    const auto middle = params.pads.begin() + std::ssize(strides_);
    return {engine,
            dnnl::prop_kind::forward_inference,
            dnnl::algorithm::convolution_direct,
            image_layout(params.input),
            {weight_layout_.get_dims(), kF32, dnnl::memory::format_tag::any},
            epilogue_.has_bias() ? dense_layout({output.get_dims()[1]}) : Layout(),
            output,
            strides_,
            gaps_,
            Dims(params.pads.begin(), middle),
            Dims(middle, params.pads.end()),
            attributes};
  }

  /// With one task for each thread, or for long work with enough for a cancellation to take effect
  /// soon. Each task has scratch memory of its own, which limits their number.
  Primitives plan(const dnnl::engine& engine, const Params& params, int threads) const {
    constexpr double kMostRounds = 512;
    constexpr std::size_t kMostExtraScratch = 32 << 20;
    const Dims weights = weight_layout_.get_dims();
    const std::int64_t filters = channels_last_ ? params.output.back() : params.output[1];
    const std::int64_t pixels = volume(params.output) / filters;
    const double work = static_cast<double>(pixels) * static_cast<double>(volume(weights));
    Primitives fewest{params, threads, describe(engine, params, threads)};
    const std::size_t most = fewest.description.scratchpad_desc().get_size() + kMostExtraScratch;
    for (auto rounds = static_cast<int>(std::min(work / threads / kLongestTask, kMostRounds));
         rounds > 1; rounds /= 2) {
      Primitives more{params, rounds * threads, describe(engine, params, rounds * threads)};
      if (more.description.scratchpad_desc().get_size() <= most) return more;
    }
    dnnl_threadpool_interop_set_max_concurrency(threads);
    return fewest;
  }

  const Primitives& primitives_for(const Params& params, Handles& handles) const {
    std::list<Primitives>& recent = handles.recent;
    if (const auto found = std::ranges::find(recent, params, &Primitives::shape);
        found != recent.end()) {
      recent.splice(recent.begin(), recent, found);
      return recent.front();
    }
    Primitives made = plan(handles.engine, params, threads_);
    made.convolution = dnnl::convolution_forward(made.description);
    if (made.description.weights_desc() != weight_layout_) {
      const dnnl::reorder::primitive_desc reorder(handles.engine, weight_layout_, handles.engine,
                                                  made.description.weights_desc(),
                                                  with_own_scratchpad());
      made.reorder = dnnl::reorder(reorder);
      made.reorder_scratchpad = reorder.scratchpad_desc();
    }
    if (recent.size() == kShapesPerKernel) recent.pop_back();
    return recent.emplace_front(std::move(made));
  }

  void execute(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    auto& handles = workspace.handles<Handles>(this);
    const auto& [shape, tasks, description, convolution, reorder, reorder_scratchpad] =
        primitives_for(params, handles);
    const auto memory = [&](const Layout& layout, const void* data) {
      return borrow(layout, handles.engine, data);
    };
    const std::size_t reordered_bytes =
        reorder ? base::align_up(description.weights_desc().get_size()) : 0;
    std::byte* reordered =
        workspace.scratch(reordered_bytes + std::max(description.scratchpad_desc().get_size(),
                                                     reorder_scratchpad.get_size()));
    const std::byte* scratchpad = reordered + reordered_bytes;
    dnnl_threadpool_interop_set_max_concurrency(tasks);
    LentThreads threads(workspace.threads(), tasks);
    const dnnl::stream stream = dnnl::threadpool_interop::make_stream(handles.engine, &threads);

    dnnl::memory weights = memory(weight_layout_, weights_ ? weights_.get() : io.input<float>(1));
    if (reorder) {
      const dnnl::memory source =
          std::exchange(weights, memory(description.weights_desc(), reordered));
      reorder.execute(stream, {{DNNL_ARG_FROM, source},
                               {DNNL_ARG_TO, weights},
                               {DNNL_ARG_SCRATCHPAD, memory(reorder_scratchpad, scratchpad)}});
    }
    std::unordered_map<int, dnnl::memory> arguments{
        {DNNL_ARG_SRC, memory(description.src_desc(), io.inputs[0])},
        {DNNL_ARG_WEIGHTS, weights},
        {DNNL_ARG_DST, memory(description.dst_desc(), io.outputs[0])},
        {DNNL_ARG_SCRATCHPAD, memory(description.scratchpad_desc(), scratchpad)}};
    const Epilogue epilogue = epilogue_.bind(io);
    if (epilogue_.has_bias())
      arguments[DNNL_ARG_BIAS] = memory(description.bias_desc(), epilogue.bias);
    if (epilogue_.has_residual()) {
      arguments[DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1] =
          memory(description.dst_desc(), epilogue.residual);
    }
    convolution.execute(stream, arguments);
    threads.check();
  }

  /// What oneDNN plans for, however many a request gets, since its order of summation follows.
  int threads_;
  bool channels_last_;
  Dims strides_;
  Dims gaps_;  ///< oneDNN counts a dilation from 0.
  FusedEpilogue epilogue_;
  Layout weight_layout_;
  Weights weights_;
};

/// One unpadded image that gives the node's output size, or a common size where that is unknown.
OnednnConvKernel::Params example_request(const ir::Graph& graph, const ir::Node& node) {
  constexpr std::int64_t kCommonSize = 28;
  const std::vector<std::int64_t> weights = graph.extents(node.inputs[1]);
  const std::size_t axes = weights.size() - 2;
  const bool channels_last = node.attrs.flag("channels_last");
  OnednnConvKernel::Params example{{1}, {1}, std::vector<std::int64_t>(2 * axes)};
  for (std::size_t i = 0; i < axes; ++i) {
    const ir::Dim& size = graph.shape(node.output)[i + (channels_last ? 1 : 2)];
    example.output.push_back(size.is_constant() && size != 0 ? size.constant() : kCommonSize);
    example.input.push_back((example.output.back() - 1) * node.attrs.integers("strides")[i] +
                            (weights[i + 2] - 1) * node.attrs.integers("dilations")[i] + 1);
  }
  const auto channel_axis = static_cast<std::ptrdiff_t>(channels_last ? axes + 1 : 1);
  example.input.insert(example.input.begin() + channel_axis,
                       weights[1] * node.attrs.integer("groups"));
  example.output.insert(example.output.begin() + channel_axis, weights[0]);
  return example;
}

}  // namespace

void add_onednn_conv(Compilation& compilation, const FusedGemm& fused) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& node = *fused.node;
  const bool constant_weights = graph.is_constant(node.inputs[1]);
  // Not row-wise: oneDNN may sum in another order for another batch size.
  sdk::StepSpec spec = gemm_spec(graph, node, "onednn conv", 0);
  spec.heeds_batch_size = true;
  spec.scalars = WindowParams::scalars(node);
  if (!constant_weights) spec.inputs.push_back(node.inputs[1]);
  try {
    dnnl::set_primitive_cache_capacity(
        std::min(dnnl::get_primitive_cache_capacity(), kSharedPrimitives));
    OnednnConvKernel kernel(graph, node, FusedEpilogue(graph, fused, spec), compilation.threads);
    if (constant_weights) {
      // The cache keeps these as they are, since another oneDNN may want another layout.
      const ir::Bytes weights = compilation.saved != nullptr
                                    ? graph.values[node.inputs[1]].data
                                    : compilation.lowering.take_constant(node.inputs[1]);
      kernel.pack(weights.get(), example_request(graph, node), compilation.weights);
    }
    compilation.lowering.add(std::move(spec), std::move(kernel));
  } catch (const dnnl::error& error) {
    fail_with(error);
  }
}

}  // namespace plait::cpu
