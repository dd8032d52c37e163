#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <numeric>

#include "base/fault.h"
#include "graph/onnx/files/model_files.h"
#include "graph/onnx/files/snapshot.h"
#include "graph/onnx/import.h"
#include "kernels/reference/evaluate.h"
#include "tests/support/onnx_writer.h"

namespace plait::onnx::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

/// A model whose output is two f32 of external data.
std::string external(const std::string& location, const std::string& offset = "0",
                     const std::string& length = "8") {
  const auto entry = [](const std::string& key, const std::string& value) {
    return field(13, field(1, key) + field(2, value));
  };
  const std::string data = field(14, 1) + entry("location", location) + entry("offset", offset) +
                           entry("length", length);
  return model(initializer("w", {2}, data) + output("w"));
}

std::vector<float> first_output(const ir::Graph& graph) {
  const ir::ValueId id = graph.outputs[0].value;
  const auto* values = reinterpret_cast<const float*>(graph.values[id].data.get());
  return {values, values + base::element_count(graph.extents(id))};
}

class Files : public testing::Test {
 protected:
  Files() { fs::create_directories(root); }
  ~Files() override { fs::remove_all(root); }

  fs::path write(const fs::path& name, const std::string& bytes) const {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name, std::ios::binary) << bytes;
    return root / name;
  }

  static ir::Graph load(const fs::path& path) {
    return import_model(path, reference::evaluate).graph;
  }
  static std::string fault_at(const fs::path& path) {
    return fault_of([&] { load(path); });
  }
  std::string fault_in(const std::string& bytes) const {
    return fault_at(write("m/model.onnx", bytes));
  }

  const fs::path root = fs::temp_directory_path() / base::str("plait_onnx_test_", ::getpid());
};

TEST_F(Files, WhatIsNotAFileIsNamedWithTheCause) {
  EXPECT_THAT(fault_at(root / "absent.onnx"),
              AllOf(StartsWith("not_found"), HasSubstr("absent.onnx': there is no such file")));
  EXPECT_THAT(fault_at(root), HasSubstr("is a directory"));
  EXPECT_THAT(fault_in(""), HasSubstr("model.onnx': the file is empty"));
  ASSERT_EQ(::mkfifo((root / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(fault_at(root / "pipe"), HasSubstr("not a regular file"));
}

TEST_F(Files, OtherFormatsAreNamedWithWhatToDo) {
  EXPECT_THAT(fault_in("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
              AllOf(HasSubstr("Git LFS pointer"), HasSubstr("git lfs pull")));
  EXPECT_THAT(fault_in("\x08\0\0\0\0\0\0\0{\"w\":{}}"s), HasSubstr("safetensors"));
  EXPECT_THAT(fault_in("PK\x03\x04\0\0\x08\x08"s),
              AllOf(HasSubstr("PyTorch"), HasSubstr("torch.onnx.export")));
  EXPECT_THAT(fault_in("<?xml version=\"1.0\"?>\n<net name=\"m\">"), HasSubstr("OpenVINO"));
  EXPECT_THAT(fault_in("Just some notes.\n"), HasSubstr("it is not an ONNX model"));
}

TEST_F(Files, TheModelMayBeOverwrittenOnceLoaded) {
  std::vector<float> weights(700'000, 3);
  weights.back() = 4;
  const std::string bytes =
      model(initializer("w", {std::ssize(weights)}, field(9, raw(weights))) + output("w"));
  const ir::Graph graph = load(write("model.onnx", bytes));
  write("model.onnx", "");
  EXPECT_TRUE(first_output(graph) == weights);
}

TEST_F(Files, LargeTensorsLoadWhateverTheirEncoding) {
  std::vector<float> weights(50'000);
  std::iota(weights.begin(), weights.end(), 0.0F);
  const std::string half = raw({weights.begin(), weights.begin() + 25'000});
  const std::string rest = raw({weights.begin() + 25'000, weights.end()});
  for (const std::string& data : {field(9, half + rest), field(4, half) + field(4, rest)}) {
    const std::string unused = initializer("u", {25'000}, field(9, half));
    const std::string bytes = model(unused + initializer("w", {50'000}, data) + output("w"));
    EXPECT_TRUE(first_output(load(write("model.onnx", bytes))) == weights);
  }
}

TEST_F(Files, ExternalDataMayBeOverwrittenOnceLoaded) {
  write("w.bin", raw({1, 2}));
  const ir::Graph graph = load(write("model.onnx", external("w.bin")));
  write("w.bin", raw({3, 4}));
  EXPECT_THAT(first_output(graph), ElementsAre(1, 2));
  write("w.bin", "");
  EXPECT_THAT(first_output(graph), ElementsAre(1, 2));
}

TEST_F(Files, AFileThatChangesWhileItIsReadIsReadAgain) {
  write("w.bin", raw({1, 2}));
  const fs::path path = write("model.onnx", external("w.bin"));
  std::vector<std::uint64_t> sizes;
  read_unchanged(path, [&](ModelFiles& files) {
    const Extent data = files.external("w.bin");
    sizes.push_back(data.size);
    if (sizes.size() == 1) write("w.bin", raw({3}));
    data.load(1);
  });
  EXPECT_THAT(sizes, ElementsAre(8, 4));

  std::string longer = external("w.bin");
  const auto rewrite = [&](ModelFiles&) { write("model.onnx", longer += field(5, 1)); };
  EXPECT_THAT(fault_of([&] { read_unchanged(path, rewrite); }), HasSubstr("keep changing"));
}

TEST_F(Files, AModelsStampCoversItsExternalData) {
  write("data/w.bin", raw({1, 2}));
  const fs::path path = write("model.onnx", external("data/w.bin"));
  EXPECT_THAT(files_of_model(path), ElementsAre(path, root / "data/w.bin"));
  const std::string before = model_stamp(path);
  EXPECT_EQ(model_stamp(path), before);
  fs::rename(write("new.bin", raw({3, 4})), root / "data/w.bin");
  EXPECT_NE(model_stamp(path), before);
}

TEST_F(Files, ASnapshotLoadsWithoutTheFilesAndCannotChange) {
  write("m/w.bin", raw({1, 2, 3}));
  const base::Descriptor snapshot = take_snapshot(write("m/model.onnx", external("w.bin", "4")));
  const base::Descriptor lacking = take_snapshot(write("m/other.onnx", external("gone.bin")));
  fs::remove_all(root / "m");
  EXPECT_NE(::ftruncate(snapshot.number(), 0), 0);
  EXPECT_THAT(first_output(load(snapshot_path(snapshot.number()))), ElementsAre(2, 3));
  EXPECT_THAT(fault_at(snapshot_path(lacking.number())),
              AllOf(StartsWith("not_found"), HasSubstr("other.onnx"), HasSubstr("gone.bin")));
}

TEST_F(Files, ExternalDataLoadsAtAnyOffset) {
  write("m/data/w.bin", raw({1, 2, 3}) + "?" + raw({4, 5}));
  EXPECT_THAT(first_output(load(write("m/a.onnx", external("data/w.bin", "4")))),
              ElementsAre(2, 3));
  EXPECT_THAT(first_output(load(write("m/b.onnx", external("./data/w.bin", "13")))),
              ElementsAre(4, 5));
}

TEST_F(Files, ExternalDataMustBeThereAndWhole) {
  write("m/w.bin", raw({1, 2}));
  EXPECT_THAT(fault_in(external("gone.bin")),
              AllOf(StartsWith("not_found"), HasSubstr("tensor 'w': external data 'gone.bin'")));
  EXPECT_THAT(fault_in(external("w.bin", "4")), HasSubstr("cut off"));
  EXPECT_THAT(fault_in(external("w.bin", "18446744073709551612")), HasSubstr("cut off"));
  EXPECT_THAT(fault_in(external("w.bin", "-4")), HasSubstr("offset '-4' is not a number"));
  EXPECT_THAT(fault_in(external("w.bin", "0", "4")),
              HasSubstr("the length is 4, but the shape needs 8"));
  EXPECT_THAT(fault_of(external("w.bin")), HasSubstr("needs the model to be in a file"));
}

TEST_F(Files, ExternalDataStaysInTheModelsFolder) {
  const fs::path outside = write("m2/w.bin", raw({1, 2}));
  write("m/inside.bin", raw({1, 2}));
  fs::create_symlink(outside, root / "m/link.bin");
  fs::create_directory_symlink(root / "m2", root / "m/folder");
  fs::create_symlink("inside.bin", root / "m/alias.bin");
  EXPECT_THAT(fault_in(external("../m2/w.bin")), HasSubstr("inside the model's folder"));
  EXPECT_THAT(fault_in(external(outside)), HasSubstr("inside the model's folder"));
  EXPECT_THAT(fault_in(external("link.bin")), HasSubstr("leads out of the model's folder"));
  EXPECT_THAT(fault_in(external("folder/w.bin")), HasSubstr("leads out of the model's folder"));
  EXPECT_EQ(fault_in(external("alias.bin")), "");
}

TEST_F(Files, TheHuggingFaceCachesLinksLoad) {
  write("models--a--b/blobs/1", external("w.bin"));
  write("models--a--b/blobs/2", raw({1, 2}));
  const fs::path snapshot = root / "models--a--b/snapshots/abc/onnx";
  fs::create_directories(snapshot);
  fs::create_symlink("../../../blobs/1", snapshot / "model.onnx");
  fs::create_symlink("../../../blobs/2", snapshot / "w.bin");
  EXPECT_THAT(first_output(load(snapshot / "model.onnx")), ElementsAre(1, 2));

  fs::remove(snapshot / "w.bin");
  fs::create_symlink(write("elsewhere.bin", raw({1, 2})), snapshot / "w.bin");
  EXPECT_THAT(fault_at(snapshot / "model.onnx"), HasSubstr("leads out"));
}

}  // namespace
}  // namespace plait::onnx::test
