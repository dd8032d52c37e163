#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace plait::hub {

/// Told how far a download has come. `total` is 0 where the size is unknown.
using Progress =
    std::function<void(const std::string& file, std::int64_t done, std::int64_t total)>;

// Any number of threads and processes may call these at once. They throw `plait::Error`, or what
// `progress` throws.

/// The local path of `model`: a path is returned as it is, and `hf:OWNER/REPO[@REVISION][/FILE]` is
/// found in the Hugging Face cache or downloaded into it, with its external data. A cached model is
/// used without asking the hub for a newer one. A name that seems to lack its `hf:` is an error.
std::filesystem::path resolve(const std::string& model, const Progress& progress = {});

/// `model` under a name that means the same files at any time and on any machine: with the commit
/// that `resolve` would take now. It downloads nothing, and a path is returned as it is.
std::string pin(const std::string& model);

/// An `hf:` name with its commit and its file, which by default is the first of `defaults` there.
std::string pin_file(const std::string& model, const std::vector<std::string>& defaults);

/// The local path of another file of a pinned model's commit, such as its tokenizer. Nothing if the
/// commit is known to lack it; where that cannot be found out, it throws.
std::optional<std::filesystem::path> find_file(const std::string& pinned, const std::string& file,
                                               const Progress& progress = {});

/// The other graphs of an encoder-decoder that Optimum has exported.
struct EncoderDecoderFiles {
  std::string encoder;
  /// The decoder for a request's first pass, which computes cross-attention's keys and values.
  std::string first_step;
};

/// Those beside a `decoder_model_merged*.onnx` or `decoder_with_past_model*.onnx`, as paths or as
/// `hf:` names like `decoder`. It goes by the name alone, which a decoder-only model may have too.
std::optional<EncoderDecoderFiles> encoder_decoder_files(const std::string& decoder);

}  // namespace plait::hub
