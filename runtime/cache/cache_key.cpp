#include "runtime/cache/cache_key.h"

#include <dlfcn.h>
#include <link.h>

#include <set>
#include <span>

#include "base/digest.h"
#include "base/fault.h"

namespace plait::core {
namespace {

/// The code and the constants of a library as it was loaded, since its file may be newer by now.
void add_loaded_library(base::Digest& digest, const std::filesystem::path& file) {
  void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0)
    base::fail(base::Code::internal, "the plugin ", file.string(), " is not loaded");
  struct Search {
    ElfW(Addr) base;
    base::Digest& digest;
  } search{map->l_addr, digest};
  const auto visit = [](dl_phdr_info* info, std::size_t /*size*/, void* context) {
    auto& [base, sum] = *static_cast<Search*>(context);
    if (info->dlpi_addr != base) return 0;
    const std::span segments(info->dlpi_phdr, info->dlpi_phnum);
    for (const auto& segment : segments) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      sum.add({reinterpret_cast<const char*>(base + segment.p_vaddr), segment.p_filesz});
    }
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  dlclose(library);
}

}  // namespace

std::string content_digest_of_bytes(std::string_view model) {
  base::Digest digest;
  digest.add_field(std::to_string(model.size()));
  digest.add(model);
  return digest.hex();
}

std::string cache_key(const std::string& content, const CompileOptions& options,
                      const Plugins& plugins, const std::string& device) {
  base::Digest digest;
  const auto add = [&](const auto&... fields) { (digest.add_field(base::str(fields)), ...); };
  add(version(), source_digest(), content, static_cast<int>(options.precision));
  if (options.skip_padding) add("skip_padding");
  for (const auto& [name, range] : options.dimensions)
    add("dimension", name, range.least, range.most);
  for (const std::string& name : options.outputs) add("output", name);
  for (const std::string& name :
       std::set(options.disabled_passes.begin(), options.disabled_passes.end())) {
    add("disabled", name);
  }
  for (std::string name = device; !name.empty(); name = plugins.fallback_for(name)) {
    const auto [description, file] = plugins.origin_of(name);
    add("device", name, description);
    add_loaded_library(digest, file);
  }
  return digest.hex();
}

}  // namespace plait::core
