// Usage: user MODEL TOKEN...    Prints the error for a missing input, and then MiniLM's output.

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "plait/plait.h"

// As if this program had other versions of libcurl and Highway, which Plait must not call.
extern "C" void curl_easy_init() { std::abort(); }
namespace hwy {
std::int64_t SupportedTargets() { std::abort(); }
}  // namespace hwy

int main(int argc, char** argv) {
  const plait::Model model = plait::Core().compile(argv[1], {.device = "cpu"});
  std::vector<std::int64_t> ids;
  for (int index = 2; index < argc; ++index) ids.push_back(std::stoll(argv[index]));
  const plait::Shape shape{1, argc - 2};
  plait::Tensors inputs{
      {"input_ids", plait::Tensor::copy(ids, shape)},
      {"attention_mask", plait::Tensor::copy(std::vector<std::int64_t>(ids.size(), 1), shape)}};
  try {
    model.infer(inputs);
  } catch (const plait::Error& error) {
    std::cout << error.what() << '\n';
  }
  inputs.set("token_type_ids", plait::Tensor(plait::DataType::i64, shape));
  const plait::Tensors outputs = model.submit(inputs).get();
  for (const float value : outputs["last_hidden_state"].values<float>()) std::cout << value << ' ';
}
