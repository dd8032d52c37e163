// Turns an exported encoder into the graph that prepares one sequence for its decoder.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "graph/onnx/import.h"

namespace plait::generate {

/// The inputs are the encoder's, with a batch of 1, as i64 or f32, and without a mask. The outputs
/// are those inputs of the decoder: the encoder's output, and cross-attention's keys and values,
/// which the decoder for a sequence's `first_step` computes from it.
onnx::Import import_encoder(const std::filesystem::path& encoder,
                            const std::filesystem::path& first_step,
                            std::span<const std::string> outputs,
                            const std::shared_ptr<const onnx::CustomOperators>& custom);

}  // namespace plait::generate
