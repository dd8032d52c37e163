// The arithmetic of one step of a recurrent network after its matmul, for one sequence. Gates lie
// in ONNX's order, and have the default functions.
#pragma once

#include <cstdint>

namespace plait::cpu {

enum class CellStep : std::uint8_t {
  rnn,
  lstm,
  /// With the reset gate applied after the matmul.
  gru,
  /// With it applied before, there are two steps. The first leaves the state times that gate in
  /// `other`, and the second gets that times the last gate's weights as `sums`' last part.
  gru_reset,
  gru_candidate,
};

struct CellRow {
  std::int64_t hidden = 0;
  /// The step's input and the state, each times its weights and with its bias.
  const float* input = nullptr;
  const float* sums = nullptr;
  /// They are updated in place. `other` is an LSTM's memory.
  float* state = nullptr;
  float* other = nullptr;
};

void step_cell(CellStep step, const CellRow& row);

}  // namespace plait::cpu
