#include <random>

#include "runtime/server/protocol/json.h"
#include "runtime/server/protocol/json_value.h"
#include "runtime/server/protocol/protobuf.h"
#include "runtime/server/protocol/text.h"
#include "tests/runtime/server/failures.h"

namespace plait::server {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::size_t kRoom = 1000;

std::string request_with(const std::string& datatype, const std::string& shape,
                         const std::string& rest) {
  return R"({"inputs":[{"name":"x","datatype":")" + datatype + R"(","shape":)" + shape + ',' +
         rest + "}]}";
}

std::string binary(int size) {
  return base::str(R"("parameters":{"binary_data_size":)", size, "}");
}

TEST(Json, DataMayBeFlatNestedOrBinary) {
  for (const auto& [rest, bytes] : {std::pair{R"("data":[1,2,3,-4.0])"s, ""s},
                                    {R"("data":[[1,2],[3,-4]],"parameters":null)", ""},
                                    {binary(8), "\1\0\2\0\3\0\xfc\xff"s}}) {
    const InferRequest request =
        decode_json_request(request_with("INT16", "[2,2.0]", rest), bytes, kRoom);
    EXPECT_THAT(request.inputs[0].tensor.values<std::int16_t>(), ElementsAre(1, 2, 3, -4));
  }
}

TEST(Json, NoElementIsChangedToFit) {
  for (const auto& [datatype, value] : {std::pair{"INT8", "128"},
                                        {"UINT8", "-1"},
                                        {"UINT64", "-1"},
                                        {"INT64", "9223372036854775808"},
                                        {"INT32", "1.5"},
                                        {"BOOL", "2"},
                                        {"FP16", "65520"},
                                        {"FP32", "1e39"},
                                        {"FP32", "null"},
                                        {"FP32", "true"},
                                        {"FP32", "{}"}}) {
    const std::string json = request_with(datatype, "[1]", base::str("\"data\":[", value, "]"));
    EXPECT_THAT(failure_of([&] { decode_json_request(json, "", kRoom); }), HasSubstr("cannot hold"))
        << json;
  }
}

TEST(Json, DataMustMatchTheirShape) {
  using Case = std::tuple<std::string, std::string, std::string>;
  for (const auto& [json, bytes, cause] : std::initializer_list<Case>{
           {request_with("FP32", "[2,3]", R"("data":[[1,2],[3,4],[5,6]])"), "",
            "2 items along axis 1"},
           {request_with("FP32", "[2,2]", R"("data":[[1,2],3,4])"), "", "not nested as its shape"},
           {"{\n“inputs”: []}", "", "not valid JSON in UTF-8: parse error at line 2, column 1"},
           {std::string(1000, '[') + '"', "", "nested over 64 deep"},
           {request_with("FP32", "[]", R"("data":[[1]])"), "", "not nested as its shape"},
           {request_with("FP32", "[1]", R"("data":[1,2])"), "", "more elements than the 1"},
           {request_with("FP32", "[1]", R"("data":["1"])"), "", "holds a string"},
           {request_with("BYTES", "[1]", R"("data":[1])"), "", "not strings"},
           {request_with("FP32", "[1.5]", R"("data":[1])"), "", "each size in a shape"},
           {request_with("FP32", "[251]", R"("data":[])"), "", "too_large"},
           {request_with("FP8", "[1]", R"("data":[1])"), "", "datatype 'FP8'"},
           {request_with("FP32", "[1]", binary(3)), "abc", "3 bytes, but FP32[1] needs 4"},
           {request_with("FP32", "[1]", binary(4)), "abc", "only 3 bytes are left"},
           {request_with("FP32", "[1]", binary(4)), "abcde", "1 bytes that belong to no input"},
           {request_with("BYTES", "[1]", binary(5)), "\xff\xff\xff\xff!",
            "ends within its element 0"},
           {R"({"inputs":[],"parameters":{"priority":-1}})", "", "'priority' must be"},
           {request_with("FP32", "[1]", R"("data":[NaN])"), "", "only as binary data"},
           {"[]", "", "must be a JSON object"}}) {
    EXPECT_THAT(failure_of([&] { decode_json_request(json, bytes, kRoom); }), HasSubstr(cause));
  }
}

TEST(Protobuf, TypedContentsMayBePackedOrNot) {
  // Input "x", INT8, shape [3], with int_contents 1 and 2 packed, and then -3 alone.
  const std::string message =
      "\x2a\x1c\x0a\x01x\x12\x04INT8\x18\x03\x2a\x0f\x12\x02\x01\x02"
      "\x10\xfd\xff\xff\xff\xff\xff\xff\xff\xff\x01";
  const InferRequest request = decode_protobuf_request(message, kRoom);
  EXPECT_THAT(request.inputs[0].tensor.values<std::int8_t>(), ElementsAre(1, 2, -3));
}

TEST(Decoders, DamagedRequestsAreRefusedOrRead) {
  const std::string json = request_with("BYTES", "[2,1]", R"("data":[["a"],["b"]])");
  std::string wire;
  const Body body = encode_protobuf_request(
      {{"s", Tensor::strings({"ab", ""}, {2})}, {"x", Tensor(DataType::i16, {2, 3})}});
  for (const Body::Piece& piece : body.pieces()) wire += piece.bytes;
  EXPECT_THAT(Tensors(decode_protobuf_request(wire, kRoom).inputs).size(), 2);
  std::mt19937 random(0);
  for (int i = 0; i < 2000; ++i) {
    std::string bytes = i % 2 == 0 ? json : wire;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (i % 3 == 0) bytes.resize(random() % bytes.size());
    const std::string result = failure_of([&] {
      i % 2 == 0 ? decode_json_request(bytes, "", kRoom) : decode_protobuf_request(bytes, kRoom);
    });
    ASSERT_THAT(result, testing::ContainsRegex("^(ok|invalid|too_large)"));
  }
}

TEST(Text, OnlyWellFormedUtf8Passes) {
  const std::string bad = "\xef\xbf\xbd";
  EXPECT_EQ(as_utf8("aé€\xf4\x8f\xbf\xbf"), "aé€\xf4\x8f\xbf\xbf");
  EXPECT_EQ(as_utf8("\xc0\x80"), bad + bad);
  EXPECT_EQ(as_utf8("\xed\xa0\x80"), bad + bad + bad);
  EXPECT_EQ(as_utf8("\xf4\x90\x80\x80"), bad + bad + bad + bad);
  EXPECT_EQ(json_text("\"\\\n\x1b\xe2\x82"), R"("\"\\\n\u001b)" + bad + '"');
}

}  // namespace
}  // namespace plait::server
