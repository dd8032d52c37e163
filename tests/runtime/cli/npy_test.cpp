// What NumPy itself cannot write or read. tests/e2e/test_npy.py has the files that it can.

#include "runtime/cli/npy.h"

#include <gmock/gmock.h>

#include <sstream>

#include "plait/error.h"
#include "runtime/cli/tensor_files.h"

namespace plait::cli {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string npy(const std::string& header, const std::string& data = "") {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string npy_of_shape(const std::string& shape, const std::string& data = "") {
  return npy("{'descr': '<i2', 'fortran_order': False, 'shape': " + shape + "}", data);
}

std::string refusal(const std::string& bytes) {
  try {
    decode_npy(bytes);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Npy, ReadsBigEndianFortranOrderWithKeysInAnyOrder) {
  const Tensor tensor = decode_npy(
      npy(R"({"shape":(2L,3L),"fortran_order":True,"descr":">i2",})", "\0\1\0\2\0\3\0\4\0\5\1\0"s));
  EXPECT_THAT(tensor.shape(), ElementsAre(2, 3));
  EXPECT_THAT(tensor.values<std::int16_t>(), ElementsAre(1, 3, 5, 2, 4, 256));
}

TEST(Npy, TakesAnyOtherByteThanZeroForTrue) {
  const Tensor tensor =
      decode_npy(npy("{'descr': '|b1', 'fortran_order': False, 'shape': (2,)}", "\0\xff"s));
  EXPECT_THAT(tensor.values<bool>(), ElementsAre(false, true));
}

TEST(Npy, RefusesAFileCutOffAnywhere) {
  const std::string whole = npy_of_shape("(2,)", "abcd");
  ASSERT_EQ(refusal(whole), "");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(refusal(whole.substr(0, size)), HasSubstr(size < 6 ? "not an .npy" : "cut off"));
  }
}

TEST(Npy, RefusesAHeaderCutOffAnywhere) {
  const std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 0)}";
  ASSERT_EQ(refusal(npy(header)), "");
  for (std::size_t size = 0; size < header.size(); ++size) {
    EXPECT_THAT(refusal(npy(header.substr(0, size))), HasSubstr("malformed"));
  }
}

TEST(Npy, NamesWhatIsWrong) {
  EXPECT_THAT(refusal(npy_of_shape("(4294967296, 4294967296)")), HasSubstr("overflows"));
  EXPECT_THAT(refusal(npy_of_shape("(99999999999999999999,)")), HasSubstr("overflows"));
  EXPECT_THAT(refusal(npy_of_shape("(1000000000000,)")), HasSubstr("needs 2000000000000 bytes"));
  EXPECT_THAT(refusal(npy_of_shape("(-1,)")), HasSubstr("expected a size"));
  EXPECT_THAT(refusal(npy("{'shape': ()}")), HasSubstr("'descr'"));
  EXPECT_THAT(refusal("\x93NUMPY\4\0"s), HasSubstr("version 4"));
}

TEST(Npy, WritesBf16AsF32) {
  std::uint16_t one_and_minus_three[] = {0x3f80, 0xc040};
  std::ostringstream out;
  encode_npy(Tensor::wrap(DataType::bf16, {2}, one_and_minus_three, 4), out);
  const Tensor tensor = decode_npy(out.str());
  EXPECT_THAT(tensor.values<float>(), ElementsAre(1, -3));
}

TEST(TensorFile, StaysInItsFolderAndKeepsNamesApart) {
  EXPECT_EQ(tensor_file("out", "present.0.key"), "out/present.0.key.npy");
  EXPECT_EQ(tensor_file("out", "../a/b"), "out/..%2Fa%2Fb.npy");
  EXPECT_EQ(tensor_file("out", "/a"), "out/%2Fa.npy");
  EXPECT_EQ(tensor_file("out", "%2Fa"), "out/%252Fa.npy");
}

}  // namespace
}  // namespace plait::cli
