#include "runtime/generate/decoder.h"

#include <numeric>

#include "graph/onnx/files/model_files.h"
#include "runtime/api/compiled_model.h"
#include "runtime/execute/transfer.h"
#include "runtime/generate/encoder_graph.h"
#include "runtime/generate/prefill_probe.h"
#include "runtime/hub/hub.h"
#include "runtime/loader/operators.h"
#include "runtime/process/log.h"
#include "runtime/schedule/scheduled_model.h"

namespace plait::generate {
namespace {

void check(const CompileOptions& options) {
  if (options.device.find(',') != std::string::npos) {
    base::fail(base::Code::invalid_argument, "a generator runs on one device, not on '",
               options.device, "': make one for each");
  }
  for (const auto& [name, is_set] :
       {std::pair("streams", options.streams != 0 && options.streams != 1),
        std::pair("queue_limit", options.queue_limit != CompileOptions().queue_limit),
        std::pair("group_wait", options.group_wait.count() != 0),
        std::pair("dimensions", !options.dimensions.empty()),
        std::pair("outputs", !options.outputs.empty())}) {
    if (is_set) base::fail(base::Code::invalid_argument, "a generator cannot use compile.", name);
  }
}

Model compile(const core::Source& source, CompileOptions options, const core::Plugins& plugins) {
  options.hint = Hint::throughput;
  options.streams = 1;
  return core::compile_source(source, options, plugins);
}

Model compile_decoder(const std::string& model, const CompileOptions& options,
                      const core::Plugins& plugins) {
  check(options);
  // A wrong device is reported before any download.
  plugins.open(options.device);
  const std::filesystem::path file = hub::resolve(model);
  const ir::DType rounded = options.precision == Precision::f16    ? ir::DType::f16
                            : options.precision == Precision::bf16 ? ir::DType::bf16
                                                                   : ir::DType::f32;
  // The same file is another graph as a decoder than as a plain model.
  return compile(
      {[&] {
         return base::str("decoder with pages of ", rounded, " ", onnx::model_checksum(file));
       },
       [&] { return import_decoder(file, core::custom_operators(plugins), rounded); }, file},
      options, plugins);
}

std::optional<Model> compile_encoder(const std::string& model, const Model& decoder,
                                     const CompileOptions& options, const core::Plugins& plugins) {
  std::vector<std::string> outputs;
  for (const TensorInfo& input : decoder.inputs()) {
    if (comes_from_encoder(input.name)) outputs.push_back(input.name);
  }
  if (outputs.empty()) return std::nullopt;
  const std::optional<hub::EncoderDecoderFiles> names = hub::encoder_decoder_files(model);
  if (!names) {
    refuse("its input '", outputs[0],
           "' comes from an encoder, which is found only beside a file that is named "
           "decoder_model_merged*.onnx or decoder_with_past_model*.onnx");
  }
  const std::filesystem::path encoder = hub::resolve(names->encoder);
  const std::filesystem::path first_step = hub::resolve(names->first_step);
  const auto content = [&] {
    return base::str("encoder for ", outputs, " ", onnx::model_checksum(encoder), " ",
                     onnx::model_checksum(first_step));
  };
  const auto import = [&] {
    return import_encoder(encoder, first_step, outputs, core::custom_operators(plugins));
  };
  return compile({content, import, encoder}, options, plugins);
}

std::shared_ptr<core::Job> job_of(const Model& model, const Tensors& inputs, const Tensors& buffers,
                                  core::Job::Callback on_done) {
  std::shared_ptr<core::Job> job = core::CompiledModel::scheduled(model).prepare(
      inputs, buffers, std::move(on_done), /*overlap=*/true);
  if (job->work.error) throw Error(*job->work.error);
  // The caches would wait for it.
  job->work.waits_for = core::Work::WaitsFor::requests;
  return job;
}

}  // namespace

Decoder::Decoder(const std::string& model, const CompileOptions& options,
                 const core::Plugins& plugins)
    : model_(compile_decoder(model, options, plugins)),
      encoder_(compile_encoder(model, model_, options, plugins)),
      layout_(cache_parts(model_), plugins.open(options.device)),
      copies_inputs_(plugins.open(options.device)->memory() == PLAIT_MEMORY_DEVICE),
      vocabulary_(model_.outputs()[0].shape[2].size) {
  // Optimum traces those on one token.
  if (encoder_) return;
  const std::string fault = probe_prefill(model_);
  if (fault.empty()) {
    chunk_ = kPageTokens;
    return;
  }
  core::warn(base::str("this model prefills one token at a time, which is slow. With several, ",
                       fault, ". Export it again with more than one token as the example")
                 .c_str());
}

std::shared_ptr<core::Job> Decoder::step(std::span<const std::int64_t> tokens, const PagePool& pool,
                                         const PageTable& table, const Tensors& encoded,
                                         core::Job::Callback on_done) const {
  const auto slot_of = [&](std::int64_t token) {
    return table.pages[token / kPageTokens] * kPageTokens + token % kPageTokens;
  };
  const std::int64_t count = std::ssize(tokens);
  Tensor slots(DataType::i32, {table.length});
  const std::span<std::int32_t> rows = slots.values<std::int32_t>();
  for (std::int64_t i = 0; i < table.length; ++i) rows[i] = static_cast<std::int32_t>(slot_of(i));

  std::vector<NamedTensor> inputs{{kSlots, slots}, {"input_ids", Tensor::wrap(tokens, {1, count})}};
  std::vector<NamedTensor> buffers;
  for (std::size_t i = 0; const CachePart& part : layout_.parts()) {
    inputs.push_back({part.past, copies_inputs_ ? pool.gather(i, rows)
                                                : pool.rows(i, 0, pool.capacity() * kPageTokens)});
    buffers.push_back({part.present, pool.rows(i++, slot_of(table.length), count)});
  }
  if (copies_inputs_) std::iota(rows.begin(), rows.end(), 0);
  inputs.insert(inputs.end(), encoded.begin(), encoded.end());
  std::shared_ptr<core::Job> job =
      job_of(model_, Tensors(std::move(inputs)), Tensors(std::move(buffers)), std::move(on_done));
  // The loop has chosen the group.
  job->work.load = 0;
  return job;
}

std::shared_ptr<core::Job> Decoder::encode(const Tensors& inputs,
                                           core::Job::Callback on_done) const {
  if (!encoder_)
    base::fail(base::Code::invalid_argument, "the model has no encoder for its inputs");
  return job_of(*encoder_, inputs, {}, std::move(on_done));
}

Tensors Decoder::encoded_by(const core::Job& job) const {
  if (!layout_.device()) return job.work.outputs;
  Tensors on_device;
  for (const auto& [name, tensor] : job.work.outputs) {
    on_device.set(name, core::copy_to(*job.work.plugins, tensor, layout_.device()->name(),
                                      base::Use::uncounted));
  }
  return on_device;
}

}  // namespace plait::generate
