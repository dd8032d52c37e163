#pragma once

namespace plait::cpu {

/// The most f32 operations a second that this thread can do: multiply-adds, which count as two,
/// that touch only registers. Measuring takes some 20 ms.
double measure_peak();

/// The same loop's mean over that long, with whatever interrupts or throttles it.
double measure_sustained_peak(double seconds);

}  // namespace plait::cpu
