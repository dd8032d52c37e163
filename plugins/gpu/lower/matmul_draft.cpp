#include "plugins/gpu/lower/matmul_draft.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/fault.h"
#include "base/memory.h"

namespace plait::gpu::steps {
namespace {

using kernels::Packing;

ir::Bytes upload(Compilation& compilation, ir::ValueId id, const Packing& packing, ir::DType kept) {
  const ir::Value& value = compilation.graph().values[id];
  const std::size_t size = packing.total() * ir::size_of(kept);
  std::shared_ptr<std::byte> bytes = kernels::pack(packing, value.type.dtype, value.data.get());
  if (kept != value.type.dtype) {
    const auto* wide = reinterpret_cast<const float*>(bytes.get());
    std::shared_ptr<std::byte> narrow = base::allocate(size);
    for (std::int64_t i = 0; i < packing.total(); ++i)
      ir::store_real(kept, narrow.get(), i, wide[i]);
    bytes = std::move(narrow);
  }
  return compilation.builder.upload({bytes.get(), size});
}

}  // namespace

MatmulDraft::MatmulDraft(Compilation& compilation, const FusedGemm& gemm, int row_axes)
    : Draft(compilation, *gemm.node) {
  const ir::Graph& graph = compilation.graph();
  if (!graph.is_constant(gemm.stored[0]) && graph.is_constant(gemm.stored[1]))
    spec.row_axes = row_axes;
  spec.inputs = {gemm.stored[0]};
  spec.outputs.clear();
  add_product(graph, gemm);
}

void MatmulDraft::add_product(const ir::Graph& graph, const FusedGemm& gemm) {
  const ir::Epilogue& fused = gemm.epilogue;
  if (!spec.outputs.empty()) {
    spec.kernel += base::str(", ", gemm.node->op);
    spec.flops = spec.flops + sdk::flops_of(graph, *gemm.node);
  }
  spec.outputs.push_back(fused.output);
  const auto addend = gemm.node->inputs.size() == 3 ? gemm.node->inputs[2] : fused.bias;
  bias = addend ? read(*addend) : Buffer();
  residual = fused.residual ? read(*fused.residual) : Buffer();
  epilogue = {addend.has_value(), fused.residual.has_value(), fused.activation != nullptr};
  spec.kernel += base::str(fused.bias ? "+bias" : "", fused.residual ? "+residual" : "",
                           epilogue.relu ? "+relu" : "");
  for (const ir::Node* node : fused.fused_activation) spec.kernel += base::str("+", node->op);
  std::vector<ir::ValueId> inputs = ir::inputs_of(fused.fused_activation);
  std::ranges::stable_partition(inputs, [&](ir::ValueId id) { return !graph.is_constant(id); });
  epilogue.fused_activation = formula_of(graph, fused.fused_activation, inputs);
}

Packed::Packed(Compilation& compilation, Draft& draft, ir::ValueId id, Arrangement arrange,
               std::int64_t groups, ir::DType kept)
    : arrange_(arrange), groups_(groups) {
  if (!compilation.graph().is_constant(id)) {
    buffer_ = draft.read(id);
    copier_.emplace(draft, kept, 4);
    return;
  }
  const Packing p = constant_.emplace(arrange(compilation.graph().extents(id), groups));
  const bool is_in_order =
      p.batch.size * p.taps.size == 1 && p.columns.stride == 1 && p.size_k.stride == p.columns.size;
  if (is_in_order && kept == compilation.dtype(id)) {
    buffer_ = draft.read(id);
    return;
  }
  kernels::Sizes key{static_cast<std::int64_t>(kept)};
  for (const Packing::Axis& axis : {p.batch, p.taps, p.size_k, p.columns})
    key.insert(key.end(), {axis.size, axis.stride});
  ir::Bytes& uploaded = compilation.packed[{id, key}];
  if (!uploaded) uploaded = upload(compilation, id, p, kept);
  buffer_ = draft.step.keep(uploaded);
}

std::pair<Buffer, Packing> Packed::prepare(Launches& launches, const sdk::Shapes& shapes) const {
  if (constant_) return {buffer_, *constant_};
  const Packing packing = arrange_(shapes.inputs[buffer_.index], groups_);
  const Buffer packed = launches.scratch(copier_->bytes_of(packing.total()));
  copier_->add(launches, buffer_, packed, kernels::layout_of(packing));
  return {packed, packing};
}

Tiled::Tiled(Compilation& compilation, MatmulDraft& draft, kernels::MatmulForm form,
             const ir::Dim& columns)
    : traits_(compilation.traits),
      form_(std::move(form)),
      tiles_(kernels::tiles_for(
          traits_, form_.dtype,
          columns.is_constant() ? columns.constant() : std::numeric_limits<std::int64_t>::max())),
      bias_(draft.bias),
      residual_(draft.residual) {
  form_.epilogue = draft.epilogue;
  for (const kernels::Tile tile : tiles_)
    programs_.push_back(draft.build(kernels::matmul_source(form_, tile)));
}

void Tiled::add(Launches& launches, Buffer right, const kernels::Matmul& gemm) const {
  const std::size_t choice = kernels::choose_tile(traits_, tiles_, gemm);
  launches.add(programs_[choice], {input(0), right, bias_, residual_, kOutput},
               kernels::matmul_grid(form_, tiles_[choice], gemm));
}

ir::DType kept_type(const Compilation& compilation, ir::ValueId right) {
  const ir::DType dtype = compilation.dtype(right);
  return dtype == ir::DType::f32 && compilation.graph().is_constant(right) ? compilation.weights
                                                                           : dtype;
}

bool finish_with_vendor(Compilation& compilation, MatmulDraft& draft, const VendorUse& use) {
  if (!compilation.use_vendor || draft.spec.flops == 0) return false;
  kernels::Epilogue rest = draft.epilogue;
  VendorEpilogue done{rest.bias, rest.residual, rest.relu};
  Routine routine = use.ask(done);
  // The parts come in order, so the last goes first.
  for (bool* part : {&done.relu, &done.residual, &done.bias}) {
    if (!routine.program && std::exchange(*part, false)) routine = use.ask(done);
  }
  if (!routine.program) return false;
  rest.bias = rest.bias && !done.bias;
  rest.residual = rest.residual && !done.residual;
  rest.relu = rest.relu && !done.relu;

  draft.spec.kernel.insert(0, "vendor_");
  if (!routine.row_wise) draft.spec.row_axes = 0;
  const ir::DType dtype = compilation.dtype(draft.spec.outputs[0]);
  const int gemm = draft.step.keep(routine.program);
  const bool has_rest =
      rest.bias || rest.residual || rest.relu || !rest.fused_activation.operations.empty();
  const int finish = has_rest ? draft.build(kernels::finish_source(dtype, rest)) : 0;
  const Packed right = use.weights();
  const LaunchStep::Planner fallback = routine.takes ? use.fallback(right) : nullptr;
  draft.finish([=, scalars = use.scalars, takes = routine.takes, bias = draft.bias,
                residual = draft.residual](Launches& launches, const sdk::Shapes& shapes) {
    kernels::Sizes sizes = scalars(shapes.inputs[0]);
    if (takes && !takes(sizes)) return fallback(launches, shapes);
    const sdk::Extents y = shapes.outputs[0];
    const Buffer sums =
        has_rest ? launches.scratch(static_cast<std::int64_t>(ir::byte_count(dtype, y))) : kOutput;
    launches.add(gemm,
                 {input(0), right.prepare(launches, shapes).first, done.bias ? bias : Buffer(),
                  done.residual ? residual : Buffer(), sums},
                 {1, std::move(sizes)});
    if (has_rest) {
      launches.add(finish, {sums, bias, residual, kOutput},
                   kernels::finish_grid(dtype, rest, count_rows(y), y.back()));
    }
  });
  return true;
}

}  // namespace plait::gpu::steps
