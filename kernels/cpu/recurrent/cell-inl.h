// Defines what cell.h declares. dispatch_loops.cpp reads this file once for each target.

#include <cstdint>

#include "kernels/cpu/recurrent/cell.h"
#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <CellStep kStep>
void update_row(const CellRow& row) {
  const auto [hidden, input, sums, state, other] = row;
  for_each_vector(hidden, [&](std::int64_t i, auto lanes) HWY_ATTR {
    const auto part = [&](const float* gates, int index)
                          HWY_ATTR { return lanes.load(gates + index * hidden + i); };
    const auto gate = [&](int index)
                          HWY_ATTR { return hn::Add(part(sums, index), part(input, index)); };
    if constexpr (kStep == CellStep::rnn) {
      lanes.store(tanh(gate(0)), state + i);
    } else if constexpr (kStep == CellStep::lstm) {
      const Vector memory = hn::MulAdd(sigmoid(gate(2)), lanes.load(other + i),
                                       hn::Mul(sigmoid(gate(0)), tanh(gate(3))));
      lanes.store(memory, other + i);
      lanes.store(hn::Mul(sigmoid(gate(1)), tanh(memory)), state + i);
    } else if constexpr (kStep == CellStep::gru_reset) {
      lanes.store(hn::Mul(sigmoid(gate(1)), lanes.load(state + i)), other + i);
    } else {
      const Vector update = sigmoid(gate(0));
      const Vector candidate =
          tanh(kStep == CellStep::gru ? hn::MulAdd(sigmoid(gate(1)), part(sums, 2), part(input, 2))
                                      : gate(2));
      lanes.store(
          hn::MulAdd(update, lanes.load(state + i), hn::Mul(hn::Sub(splat(1), update), candidate)),
          state + i);
    }
  });
}

void update_cell(CellStep step, const CellRow& row) {
  switch (step) {
    case CellStep::rnn: return update_row<CellStep::rnn>(row);
    case CellStep::lstm: return update_row<CellStep::lstm>(row);
    case CellStep::gru: return update_row<CellStep::gru>(row);
    case CellStep::gru_reset: return update_row<CellStep::gru_reset>(row);
    case CellStep::gru_candidate: return update_row<CellStep::gru_candidate>(row);
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(update_cell);

void step_cell(CellStep step, const CellRow& row) { HWY_DYNAMIC_DISPATCH(update_cell)(step, row); }

}  // namespace plait::cpu
#endif
