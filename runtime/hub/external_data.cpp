#include "runtime/hub/external_data.h"

#include <cstring>
#include <fstream>
#include <string_view>

namespace plait::hub {
namespace {

// An entry of TensorProto.external_data is encoded as
//
//     0x6a SIZE  0x0a 0x08 "location" 0x12 SIZE VALUE
//
// so a search finds it at any depth of subgraphs, without parsing a model twice.
constexpr char kEntryTag = 0x6a;
constexpr std::string_view kKey = "\x0a\x08location\x12";
constexpr std::size_t kLongestEntry = 4096;
constexpr std::size_t kBlock = 1 << 18;

/// Takes a size of one or two bytes from the front of `bytes`.
std::size_t take_size(std::string_view& bytes) {
  if (bytes.size() < 2) return 0;
  const std::size_t low = static_cast<unsigned char>(bytes[0]);
  const std::size_t high = static_cast<unsigned char>(bytes[1]);
  bytes.remove_prefix(low < 128 ? 1 : 2);
  return low < 128 ? low : (low - 128) + (high * 128);
}

/// The value of the entry whose key is at `key`; empty if it is no whole entry of external data.
std::string_view location_at(std::string_view bytes, std::size_t key) {
  std::string_view value = bytes.substr(key + kKey.size());
  const std::size_t size = take_size(value);
  const std::size_t entry_size = bytes.size() - value.size() - key + size;
  const std::size_t tag_distance = entry_size < 128 ? 2 : 3;
  if (size > value.size() || key < tag_distance || bytes[key - tag_distance] != kEntryTag)
    return {};
  return value.substr(0, size);
}

}  // namespace

std::set<std::string> external_data_files(const std::filesystem::path& model) {
  std::set<std::string> files;
  std::ifstream in(model, std::ios::binary);
  std::string buffer(kBlock + kLongestEntry, '\0');
  // Blocks overlap, so that each entry lies whole in one of them.
  for (std::streamoff offset = 0; in.seekg(offset); offset += kBlock) {
    in.read(buffer.data(), std::ssize(buffer));
    const std::string_view bytes(buffer.data(), static_cast<std::size_t>(in.gcount()));
    std::size_t from = 0;
    while (const void* found =
               ::memmem(bytes.data() + from, bytes.size() - from, kKey.data(), kKey.size())) {
      const auto key = static_cast<std::size_t>(static_cast<const char*>(found) - bytes.data());
      if (const std::string_view file = location_at(bytes, key); !file.empty()) files.emplace(file);
      from = key + kKey.size();
    }
  }
  return files;
}

}  // namespace plait::hub
