// Runs MiniLM through ONNX Runtime's API, on Plait.
// Usage: provider libplait_onnxruntime.so model.onnx
#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdint>
#include <iostream>
#include <string>
#include <unordered_map>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  Ort::Env env;
  env.DisableTelemetryEvents();
  env.RegisterExecutionProviderLibrary("PlaitExecutionProvider", argv[1]);
  std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  std::erase_if(devices, [](auto device) { return device.EpVendor() != std::string("Plait"); });
  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(
      env, devices, std::unordered_map<std::string, std::string>{{"threads", "2"}});
  // Fails if Plait leaves a node to ONNX Runtime.
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  Ort::Session session(env, argv[2], options);

  std::array<std::array<std::int64_t, 4>, 3> values{{{101, 7592, 2088, 102}, {1, 1, 1, 1}, {}}};
  const std::array<std::int64_t, 2> shape{1, 4};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::vector<Ort::Value> inputs;
  for (auto& row : values)
    inputs.push_back(Ort::Value::CreateTensor(memory, row.data(), row.size(), shape.data(), 2));
  const std::array names{"input_ids", "attention_mask", "token_type_ids"};
  const char* output = "last_hidden_state";
  const auto results = session.Run({}, names.data(), inputs.data(), 3, &output, 1);
  std::cout << results[0].GetTensorData<float>()[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
