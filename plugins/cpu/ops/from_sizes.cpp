// Steps that make tensors from sizes.
#include <numeric>

#include "plugins/cpu/lower/steps.h"

namespace plait::cpu {
namespace {

class IotaKernel {
 public:
  struct Params {
    std::int64_t length = 0;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.length = shapes.outputs[0][0];
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& /*workspace*/) const {
    auto* values = io.output<std::int64_t>();
    std::iota(values, values + params.length, std::int64_t{0});
  }
};

class DimsKernel {
 public:
  struct Params {
    std::vector<std::int64_t> values;
  };

  explicit DimsKernel(ir::DType dtype) : dtype_(dtype) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.values.assign(shapes.scalars.begin(), shapes.scalars.end());
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& /*workspace*/) const {
    for (std::int64_t i = 0; i < std::ssize(params.values); ++i) {
      ir::store_integer(dtype_, io.outputs[0], i, params.values[i]);
    }
  }

 private:
  ir::DType dtype_;
};

}  // namespace

void add_iota(Compilation& compilation, const ir::Node& node) {
  compilation.lowering.add(spec_of(compilation.graph(), node), IotaKernel());
}

void add_dims(Compilation& compilation, const ir::Node& node) {
  sdk::StepSpec spec = spec_of(compilation.graph(), node);
  spec.scalars = node.attrs.dims("values");
  compilation.lowering.add(std::move(spec), DimsKernel(node.attrs.dtype("to")));
}

}  // namespace plait::cpu
