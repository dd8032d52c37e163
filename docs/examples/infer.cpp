// Embeds one sentence with MiniLM.
#include <cstdint>
#include <iostream>
#include <vector>

#include "plait/plait.h"

int main() try {
  const plait::Core core;
  const plait::Model model = core.compile("hf:Xenova/all-MiniLM-L6-v2");

  std::vector<std::int64_t> ids{101, 7592, 2088, 102};  // "hello world"
  std::vector<std::int64_t> mask(ids.size(), 1);
  const plait::Tensors outputs = model.infer({
      {"input_ids", plait::Tensor::wrap(std::span(ids), {1, 4})},
      {"attention_mask", plait::Tensor::copy(mask, {1, 4})},
      {"token_type_ids", plait::Tensor(plait::DataType::i64, {1, 4})},
  });
  std::cout << outputs["last_hidden_state"].values<float>()[0] << '\n';
} catch (const plait::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
