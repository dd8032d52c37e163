#include "plait/c_api.h"

#include <gmock/gmock.h>

#include <array>
#include <future>
#include <memory>

#include "tests/support/onnx_writer.h"

namespace plait {
namespace {

using namespace onnx::test;
using testing::HasSubstr;

constexpr int kFloat = 1;
constexpr int kString = 8;

/// "CODE: message", or nothing.
std::string outcome(PlaitError* error) {
  const std::unique_ptr<PlaitError, void (*)(PlaitError*)> owned(error, plait_release_error);
  if (error == nullptr) return "";
  return std::to_string(plait_error_code(error)) + ": " + plait_error_message(error);
}

class CApi : public testing::Test {
 protected:
  ~CApi() override {
    plait_release_request(request);
    plait_release_model(compiled);
  }

  std::string compile(const std::string& graph, const char* option = "threads=1") {
    const std::string bytes = model(graph);
    const PlaitModelSource source{sizeof source, nullptr, bytes.data(), bytes.size(), &option, 1};
    return outcome(plait_compile(&source, &compiled));
  }

  const std::string negation = input("x", {"n"}) + node("Neg", {"x"}, {"y"}) + output("y");
  const std::array<float, 2> numbers{1, -2};
  const std::int64_t size = 2;
  PlaitTensor x{sizeof x, "x", kFloat, 1, &size, numbers.data(), sizeof numbers};
  const PlaitTensor* const inputs = &x;
  PlaitInferArgs args{sizeof args, &inputs, 1};
  PlaitModel* compiled = nullptr;
  PlaitRequest* request = nullptr;
};

TEST_F(CApi, AFailedCompilationNamesItsCauseAndLeavesNothing) {
  EXPECT_THAT(compile(negation, "thread=1"), HasSubstr("no option 'thread'"));
  EXPECT_THAT(compile(negation, "threads"), HasSubstr("must be name=value"));
  EXPECT_THAT(compile(input("x", {"n"}) + node("Nope", {"x"}, {"y"}) + output("y")),
              HasSubstr("Nope"));
  EXPECT_THAT(outcome(plait_compile(nullptr, &compiled)), HasSubstr("the source is null"));
  EXPECT_EQ(compiled, nullptr);
}

TEST_F(CApi, ABadRequestFailsAloneInEitherWay) {
  ASSERT_EQ(compile(negation), "");
  EXPECT_STREQ(plait_model_input(compiled, 0)->axis_names[0], "n");
  EXPECT_EQ(plait_model_input(compiled, 1), nullptr);
  x.name = "z";
  EXPECT_THAT(outcome(plait_infer(compiled, &args, &request)), HasSubstr("'z'"));
  ASSERT_EQ(outcome(plait_submit(compiled, &args, &request)), "");
  EXPECT_THAT(outcome(plait_wait(request)), HasSubstr("'z'"));
  EXPECT_EQ(plait_output(request, 0), nullptr);
  plait_release_request(request);

  x.name = "x";
  x.byte_count = 4;
  EXPECT_THAT(outcome(plait_infer(compiled, &args, &request)), HasSubstr("bytes"));
  x.byte_count = sizeof numbers;
  ASSERT_EQ(outcome(plait_infer(compiled, &args, &request)), "");
  EXPECT_EQ(static_cast<const float*>(plait_output(request, 0)->data)[1], 2);
}

TEST_F(CApi, TextsKeepTheirNullCharacters) {
  ASSERT_EQ(compile(input("x", {"n"}, kString) + node("Identity", {"x"}, {"y"}) + output("y")), "");
  const std::array<PlaitText, 2> texts{{{"a\0b", 3}, {nullptr, 0}}};
  x = {sizeof x, "x", kString, 1, &size, texts.data(), sizeof texts};
  ASSERT_EQ(outcome(plait_infer(compiled, &args, &request)), "");
  const auto* found = static_cast<const PlaitText*>(plait_output(request, 0)->data);
  EXPECT_EQ(std::string(found[0].data, found[0].length), std::string("a\0b", 3));
  EXPECT_EQ(found[1].length, 0);
}

TEST_F(CApi, AQueuedRequestCanBeCancelled) {
  ASSERT_EQ(compile(negation), "");
  struct Gate {
    std::promise<void> reached;
    std::promise<void> opened;
  } gate;
  // A callback keeps the only stream.
  PlaitInferArgs holding = args;
  holding.context = &gate;
  holding.on_done = [](PlaitRequest*, void* context) {
    static_cast<Gate*>(context)->reached.set_value();
    static_cast<Gate*>(context)->opened.get_future().wait();
  };
  PlaitRequest* first = nullptr;
  ASSERT_EQ(outcome(plait_submit(compiled, &holding, &first)), "");
  gate.reached.get_future().wait();
  EXPECT_EQ(outcome(plait_submit(compiled, &args, &request)), "");
  plait_cancel(request);
  gate.opened.set_value();
  EXPECT_THAT(outcome(plait_wait(request)), testing::StartsWith(std::to_string(PLAIT_CANCELLED)));
  EXPECT_EQ(outcome(plait_wait(first)), "");
  plait_release_request(first);
}

}  // namespace
}  // namespace plait
