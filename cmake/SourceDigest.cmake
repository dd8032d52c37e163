# A script. Writes OUTPUT, which defines `source_digest` for the files that LIST names.
file(STRINGS "${LIST}" files)
set(sums "")
foreach(file IN LISTS files)
  file(SHA256 "${file}" sum)
  string(APPEND sums "${sum}")
endforeach()
string(SHA256 digest "${sums}")
file(WRITE "${OUTPUT}" "#include <string_view>
namespace plait::core {
std::string_view source_digest() { return \"${digest}\"; }
}
")
