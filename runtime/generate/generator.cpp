#include "plait/generate.h"

#include "runtime/generate/engine.h"
#include "runtime/process/status.h"

namespace plait {

Generator::Generator(const Core& core, const std::string& model, GeneratorOptions options) {
  engine_ = core::translating([&] {
    const core::LoadScope loading;
    if (options.context_length == 0) options.context_length = 4096;
    if (options.context_length < 2 || options.queue_limit < 1) {
      base::fail(base::Code::invalid_argument,
                 "context_length must be 2 or more, and queue_limit 1 or more");
    }
    generate::Decoder decoder(model, options.compile, *core.plugins_);
    return std::make_shared<generate::Engine>(std::move(decoder), std::move(options));
  });
}

Generation Generator::generate(std::vector<std::int64_t> prompt, GenerateOptions options) const {
  return core::translating([&, engine = engine_] {
    const base::DefaultFloatMode mode;
    core::expect_exit_on_this_thread();
    core::yield_to_exit();
    return Generation(std::make_shared<generate::Reader>(
        engine, engine->start(std::move(prompt), std::move(options))));
  });
}

std::int64_t Generator::vocabulary_size() const noexcept { return engine_->decoder().vocabulary(); }

std::vector<TensorInfo> Generator::encoder_inputs() const {
  const Model* encoder = engine_->decoder().encoder();
  if (encoder == nullptr) return {};
  return {encoder->inputs().begin(), encoder->inputs().end()};
}

std::string Generator::describe() const {
  const Model* encoder = engine_->decoder().encoder();
  const std::string decoder = engine_->decoder().model().describe();
  if (encoder == nullptr) return decoder;
  return "The encoder\n\n" + encoder->describe() + "\nThe decoder\n\n" + decoder;
}

std::vector<StepProfile> Generator::profile() const {
  const Model* encoder = engine_->decoder().encoder();
  std::vector<StepProfile> steps = engine_->decoder().model().profile();
  if (encoder != nullptr) {
    const std::vector<StepProfile> first = encoder->profile();
    steps.insert(steps.begin(), first.begin(), first.end());
  }
  return steps;
}

std::int64_t Generation::cached_tokens() const noexcept { return reader_->cached_tokens(); }

std::optional<Token> Generation::next() const { return reader_->outlet().take(); }

bool Generation::wait_for(std::chrono::nanoseconds timeout) const {
  return reader_->outlet().wait_until(base::deadline_after(timeout));
}

void Generation::cancel() const {
  // A copy, because `on_ready` may drop this one.
  const std::shared_ptr<generate::Reader> reader = reader_;
  reader->cancel();
}

}  // namespace plait
