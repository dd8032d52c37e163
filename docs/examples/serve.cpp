// Serves requests of different lengths at once, in each of the asynchronous ways.
#include <chrono>
#include <cstdint>
#include <iostream>
#include <vector>

#include "plait/plait.h"

namespace {

/// A sentence of `words` times "hello".
plait::Tensors sentence(std::int64_t words) {
  std::vector<std::int64_t> ids(words + 2, 7592);
  ids.front() = 101;
  ids.back() = 102;
  const plait::Shape shape{1, words + 2};
  return {{"input_ids", plait::Tensor::copy(ids, shape)},
          {"attention_mask", plait::Tensor::copy(std::vector<std::int64_t>(ids.size(), 1), shape)},
          {"token_type_ids", plait::Tensor(plait::DataType::i64, shape)}};
}

void print(const plait::Tensor& states) { std::cout << states.values<float>()[0] << '\n'; }

}  // namespace

int main() {
  using namespace std::chrono_literals;
  const plait::Model model =
      plait::Core().compile("hf:Xenova/all-MiniLM-L6-v2", {.hint = plait::Hint::throughput});

  std::vector<plait::Pending> pending;
  for (const int words : {1, 20, 5}) pending.push_back(model.submit(sentence(words)));
  for (const plait::Pending& result : pending) {
    if (!result.wait_for(60s)) result.cancel();
    print(result.get()["last_hidden_state"]);
  }

  const auto on_done = [](const plait::Pending& result) {
    try {
      print(result.get()["last_hidden_state"]);
    } catch (const plait::Error& error) {
      std::cout << error.what() << '\n';
    }
  };
  model.submit(sentence(600), {.on_done = on_done});

  plait::Request request = model.create_request();
  for (const auto& [name, tensor] : sentence(3)) request.set_input(name, tensor);
  request.start_async();
  request.wait();
  print(request.output("last_hidden_state"));
}
