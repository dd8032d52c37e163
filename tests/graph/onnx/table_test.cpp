#include <gmock/gmock.h>

#include <fstream>

#include "graph/onnx/import.h"

namespace plait::onnx {
namespace {

/// The names in backquotes in the first table of a page.
std::vector<std::string> names_in_table(std::istream& page) {
  std::vector<std::string> names;
  for (std::string line; std::getline(page, line);) {
    if (!line.starts_with('|') && !names.empty()) break;
    for (std::size_t at = 0;
         line.starts_with('|') && (at = line.find('`', at)) != std::string::npos;) {
      names.push_back(line.substr(at + 1, line.find('`', at + 1) - at - 1));
      at += names.back().size() + 2;
    }
  }
  return names;
}

TEST(Table, TheDocumentationListsEverySupportedOperator) {
  std::ifstream page(PLAIT_DOCS "/operators.md");
  EXPECT_THAT(names_in_table(page), testing::UnorderedElementsAreArray(supported_operators()));
}

}  // namespace
}  // namespace plait::onnx
