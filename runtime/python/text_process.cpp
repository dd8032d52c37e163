#include "runtime/python/text_process.h"

#include <nanobind/stl/string.h>

#include <cstring>

#include "runtime/frames/frame.h"
#include "runtime/process/memory_limit.h"
#include "runtime/python/gil.h"

namespace plait::python {
namespace {

namespace nb = nanobind;
using server::Frame;

nb::tuple read_frame(const nb::bytearray& bytes, std::size_t offset) {
  Frame frame;
  if (offset + sizeof frame > bytes.size()) throw nb::index_error("the frame is cut short");
  std::memcpy(&frame, bytes.c_str() + offset, sizeof frame);
  return nb::make_tuple(frame.kind, frame.id, frame.model, frame.size);
}

/// `error` is 0 or an `ErrorCode`.
nb::bytes write_frame(Frame::Kind kind, std::uint64_t id, std::uint64_t model, std::uint64_t size,
                      int error) {
  const auto status = error == 0 ? server::Status::ok : server::status_of(ErrorCode(error));
  const Frame frame{
      .kind = kind, .id = id, .model = model, .size = size, .status = static_cast<int>(status)};
  return nb::bytes(&frame, sizeof frame);
}

nb::list memory_use() {
  const auto uses = [] {
    const WithoutGil released;
    return core::memory_use();
  }();
  nb::list rows;
  for (const auto& [device, limit, weights, requests, caches] : uses)
    rows.append(nb::make_tuple(device, limit, weights, requests, caches));
  return rows;
}

}  // namespace

void define_text_process(nb::module_& module) {
  nb::enum_<Frame::Kind>(module, "FrameKind")
      .value("ping", Frame::ping)
      .value("load", Frame::load)
      .value("unload", Frame::unload)
      .value("infer", Frame::infer)
      .value("cancel", Frame::cancel)
      .value("part", Frame::part)
      .value("run", Frame::run);
  module.attr("FRAME_SIZE") = sizeof(Frame);
  module.attr("WORKER_SOCKET") = server::kWorkerSocket;
  module.def("read_frame", &read_frame);
  module.def("write_frame", &write_frame);
  module.def("memory_use", &memory_use);
  module.def("set_memory_limit", [](std::size_t bytes, int processes) {
    const WithoutGil released;
    core::set_memory_limit(bytes, processes);
  });
}

}  // namespace plait::python
