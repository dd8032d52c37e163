#include "runtime/server/text/upload.h"

#include "tests/runtime/server/failures.h"

namespace plait::server {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::StartsWith;

constexpr std::string_view kType = "multipart/form-data; boundary=b";

std::string part(const std::string& name, const std::string& content) {
  return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + content + "\r\n";
}

std::string failure(const std::string& body, std::string_view type = kType) {
  return failure_of([&] { decode_upload(type, body); });
}

TEST(Upload, FieldsBecomeJsonAndTheFileKeepsItsBytes) {
  const std::string file = "\r\n\r\n--a\0\xff--b\r"s;
  const Upload upload = decode_upload(
      kType, part("model", "1") + part("file", file) + part("list[]", "x") + part("list[]", "y") +
                 part("priority", "-2") + part("temperature", "0.5") + part("timeout", "nan") +
                 part("stream", "true") + part("response_format", "srt") + "--b--\r\n");
  EXPECT_EQ(upload.fields,
            R"({"model":"1","list":["x","y"],"priority":-2,"temperature":0.5,"timeout":"nan",)"
            R"("stream":true,"response_format":"srt"})");
  EXPECT_EQ(upload.file.pieces().at(0).bytes, file);
  EXPECT_TRUE(upload.wants_plain_text);
}

TEST(Upload, HeadersMayBeWrittenInAnyWayThatTheStandardAllows) {
  const Upload upload = decode_upload(
      R"(Multipart/Form-Data; charset=utf-8; Boundary="x y")",
      "preamble\r\n--x y \r\ncontent-type: audio/wav\r\n"
      "content-disposition: form-data; filename=\"a; name=b\"; name=file\r\n\r\nsound\r\n--x y--");
  EXPECT_EQ(upload.file.pieces().at(0).bytes, "sound");
  EXPECT_FALSE(upload.wants_plain_text);
}

TEST(Upload, ABadFormIsRefusedByItsCause) {
  const std::string file = part("file", "sound");
  EXPECT_THAT(failure("{}", "application/json"), HasSubstr("must be multipart/form-data"));
  EXPECT_THAT(failure(file, "multipart/form-data"), HasSubstr("with a boundary"));
  EXPECT_THAT(failure("--b\r\n\r\nx\r\n--b--"), HasSubstr("no Content-Disposition"));
  EXPECT_THAT(failure(part("model", "m") + "--b--"), HasSubstr("has no 'file'"));
  EXPECT_THAT(failure(file + file + "--b--"), HasSubstr("more than one 'file'"));
  EXPECT_THAT(failure(part("prompt", std::string(65537, 'a')) + "--b--"),
              HasSubstr("'prompt' has over 65536 bytes"));
  std::string many;
  for (int i = 0; i < 65; ++i) many += part("a[]", "");
  EXPECT_THAT(failure(many + "--b--"), HasSubstr("over 64 parts"));
}

TEST(Upload, AFormThatIsCutOffAnywhereIsRefused) {
  const std::string body = part("model", "m") + part("file", "sound") + "--b--";
  for (std::size_t size = 0; size < body.size(); ++size)
    EXPECT_THAT(failure(body.substr(0, size)), StartsWith("invalid: ")) << size;
  EXPECT_EQ(failure(body), "ok");
}

}  // namespace
}  // namespace plait::server
