// libFuzzer's own mutations seldom keep the lengths of nested messages right, so most of its inputs
// would end in the wire reader. These change one field at any depth, and correct those around it.
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "base/fault.h"
#include "graph/onnx/proto/wire.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace plait::onnx {
namespace {

using Limits = std::numeric_limits<std::int64_t>;

constexpr auto kEdges =
    std::to_array<std::int64_t>({257, 1 << 16, (1LL << 31) - 1, 1LL << 31, -(1LL << 31), 1LL << 32,
                                 1LL << 47, 1LL << 62, Limits::max(), Limits::min()});

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 128; value /= 128) bytes += static_cast<char>((value % 128) + 128);
  return bytes + static_cast<char>(value);
}

/// Each field with its tag; none if the bytes are not a message.
std::vector<std::string> fields_of(std::string_view message) {
  std::vector<std::string> fields;
  try {
    for (std::string_view rest = message; take_field(rest); message = rest) {
      fields.emplace_back(message.substr(0, message.size() - rest.size()));
    }
  } catch (const base::Fault&) {
    return {};
  }
  return fields;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::string mutate(std::string_view message) {
    const std::vector<std::string> fields = fields_of(message);
    if (fields.empty() || one_in(50)) return mutate_bytes(std::string(message));
    // Longer fields are chosen more often, since they hold more.
    std::vector<double> weights;
    for (const std::string& field : fields) weights.push_back(std::sqrt(field.size()));
    const std::size_t chosen =
        std::discrete_distribution<std::size_t>(weights.begin(), weights.end())(random_);
    std::string result;
    for (std::size_t i = 0; i < fields.size(); ++i) {
      result += i == chosen ? mutate_field(fields[i]) : fields[i];
    }
    return result;
  }

 private:
  bool one_in(unsigned count) { return random_() % count == 0; }

  std::int64_t number() {
    if (one_in(3)) return kEdges[random_() % kEdges.size()];
    return static_cast<std::int64_t>(random_() % (one_in(3) ? 32 : 8)) - 3;
  }

  std::string mutate_field(const std::string& field) {
    if (one_in(12)) return one_in(2) ? "" : field + field;
    std::string_view rest = field;
    const std::int64_t tag = take_varint(rest);
    const auto type = static_cast<WireType>(tag & 7);
    if (type == WireType::varint) return varint(tag) + varint(number());
    if (type != WireType::bytes) {
      std::string bits = mutate_bytes(std::string(rest));
      bits.resize(rest.size());
      return varint(tag) + bits;
    }
    take_varint(rest);
    const std::string payload = mutate(rest);
    return varint(tag) + varint(payload.size()) + payload;
  }

  std::string mutate_bytes(std::string bytes) {
    const std::size_t size = bytes.size();
    if (size > 0 && size % 8 == 0 && one_in(2)) {
      // These may be a tensor of axes or sizes.
      const std::int64_t value = number();
      return bytes.replace(random_() % size / 8 * 8, 8, reinterpret_cast<const char*>(&value), 8);
    }
    bytes.resize(size + 32);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, size + 32));
    return bytes;
  }

  std::mt19937 random_;
};

}  // namespace
}  // namespace plait::onnx

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  auto* const text = reinterpret_cast<char*>(data);
  const std::string mutated = plait::onnx::Mutator(seed).mutate({text, size});
  return mutated.size() <= most ? mutated.copy(text, most) : LLVMFuzzerMutate(data, size, most);
}
