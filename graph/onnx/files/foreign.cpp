#include "graph/onnx/files/foreign.h"

#include <array>

#include "base/fault.h"

namespace plait::onnx {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::size_t offset;
  std::string_view magic;
  std::string_view name;
  std::string_view advice;
};

constexpr std::string_view kFromTorch = "export the model with torch.onnx.export";
constexpr std::string_view kFromOrigin = "use the model that it was converted from, as ONNX";
constexpr std::string_view kDownload = "download the file itself, not the page that shows it";

constexpr auto kFormats = std::to_array<Format>({
    {0, "version https://git-lfs", "a Git LFS pointer", "fetch the real file with 'git lfs pull'"},
    {5, "\0\0\0{"sv, "a safetensors file",
     "it holds only weights, so load them into their model and export that, for example with "
     "torch.onnx.export"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", kFromTorch},
    {0, "\x80\x02", "a pickle, such as a PyTorch checkpoint", kFromTorch},
    {0, "\x80\x04", "a pickle, such as a PyTorch checkpoint", kFromTorch},
    {0, "<?xml", "XML, such as an OpenVINO model", kFromOrigin},
    {0, "<net", "an OpenVINO model", kFromOrigin},
    {0, "GGUF", "a GGUF file", kFromOrigin},
    {4, "ORTM", "in ONNX Runtime's own format", kFromOrigin},
    {4, "TFL3", "a TensorFlow Lite model", "convert it with tf2onnx"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", "convert it with tf2onnx"},
    {0, "\x93NUMPY", "a NumPy array", "pass it as an input instead"},
    {0, "\x1f\x8b", "a gzip archive", "unpack it first"},
    {0, "<!DOCTYPE", "a web page", kDownload},
    {0, "<!doctype", "a web page", kDownload},
    {0, "<html", "a web page", kDownload},
});

/// The tag of ModelProto.ir_version, which writers put first.
constexpr char kFirstTag = 0x08;

}  // namespace

std::optional<std::string> describe_foreign(std::string_view bytes) {
  for (const Format& format : kFormats) {
    if (bytes.size() > format.offset && bytes.substr(format.offset).starts_with(format.magic)) {
      return base::str("it is ", format.name, ", not an ONNX model; ", format.advice);
    }
  }
  if (bytes.starts_with(kFirstTag)) return std::nullopt;
  return "it is not an ONNX model";
}

}  // namespace plait::onnx
