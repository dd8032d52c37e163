#pragma once

#include <gmock/gmock.h>

#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "graph/ir/text.h"
#include "plait/plait.h"
#include "runtime/api/compiled_model.h"
#include "runtime/schedule/scheduler.h"

namespace plait::test {

inline Model compile_text(const std::string& text, const CompileOptions& options = {}) {
  return core::compile_graph(ir::parse(text), options);
}

inline Tensor floats(const std::vector<float>& values) {
  return Tensor::copy(values, {std::ssize(values)});
}

inline Tensor integers(const std::vector<std::int64_t>& values) {
  return Tensor::copy(values, {std::ssize(values)});
}

/// Uniform in [-1, 1).
inline Tensor random_floats(Shape shape, std::mt19937& random) {
  Tensor tensor(DataType::f32, std::move(shape));
  for (float& value : tensor.values<float>())
    value = static_cast<float>(random() >> 8) / (1 << 23) - 1;
  return tensor;
}

template <class T = float>
std::vector<T> elements(const Tensor& tensor) {
  const auto values = tensor.values<T>();
  return {values.begin(), values.end()};
}

inline bool same_bits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

/// Matches a function that throws an `Error` with this code, whose message contains `text`.
inline auto fails_with(ErrorCode code, const std::string& text = {}) {
  using testing::Property;
  return testing::Throws<Error>(testing::AllOf(Property(&Error::code, code),
                                               Property(&Error::what, testing::HasSubstr(text))));
}

/// Queues all of `requests` at one go, after `first` has run. `first` must be valid.
inline std::vector<Pending> submit_together(const Model& model, const Tensors& first,
                                            const std::vector<Tensors>& requests) {
  std::vector<Pending> pending;
  const auto submit_all = [&](const Pending& /*done*/) {
    core::ScheduledModel& scheduled = core::CompiledModel::scheduled(model);
    std::vector<std::shared_ptr<core::Job>> valid;
    for (const Tensors& request : requests) {
      const std::shared_ptr<core::Job> job = scheduled.prepare(request, {}, nullptr);
      pending.push_back(job->work.error ? model.submit(request)
                                        : valid.emplace_back(job)->pending());
    }
    if (!valid.empty()) EXPECT_TRUE(core::Scheduler::instance().enqueue(scheduled, valid, true));
  };
  model.submit(first, {.on_done = submit_all}).get();
  return pending;
}

}  // namespace plait::test
