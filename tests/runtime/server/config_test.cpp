#include "runtime/server/models/config.h"

#include "runtime/server/models/interface.h"
#include "tests/runtime/server/failures.h"

namespace plait::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Config, EverySpellingOfTheTextFormatMeansTheSame) {
  for (const char* text :
       {"max_batch_size: 8 input [{name: \"a/b\" dims: [-1, 3]}, {name: \"é\"}]",
        "\xef\xbb\xbf# note\r\nmax_batch_size:8;\r\ninput:{name:'a' \"/b\",dims:-1 dims:3}\r\n"
        "input <name: \"\\303\\xa9\"> # end",
        "# note\rinput: [{dims: [-1, 3,] name: \"a/b\"}, {name: 'é'},] max_batch_size: 8"}) {
    const ModelConfig config = parse_config(text);
    EXPECT_EQ(config.max_batch_size, 8);
    ASSERT_EQ(config.inputs.size(), 2);
    EXPECT_EQ(config.inputs[0].name, "a/b");
    EXPECT_EQ(config.inputs[0].dims, Shape({-1, 3}));
    EXPECT_EQ(config.inputs[1].name, "é");
  }
}

TEST(Config, ItReadsPoliciesAndGroupsAndListsTheRest) {
  const ModelConfig config = parse_config(R"(
      version_policy { latest { num_versions: 2 } }
      instance_group [{count: 2 kind: KIND_GPU gpus: [1, 3] passive: false}, {kind: KIND_CPU}]
      dynamic_batching { priority_levels: 3 default_priority_level: 2 preserve_ordering: true }
      parameters { key: "a" value { string_value: "#" } }  parameters { key: "b" })");
  EXPECT_EQ(config.latest, 2);
  EXPECT_EQ(config.default_priority, 2);
  ASSERT_EQ(config.instance_groups.size(), 2);
  EXPECT_EQ(config.instance_groups[0].count, 2);
  EXPECT_THAT(config.instance_groups[0].gpus, ElementsAre(1, 3));
  EXPECT_EQ(config.instance_groups[1].kind, InstanceGroup::Kind::cpu);
  EXPECT_THAT(config.ignored, ElementsAre("instance_group.passive",
                                          "dynamic_batching.preserve_ordering", "parameters"));
}

TEST(Config, UnknownListsNeedNoColon) {
  const ModelConfig config = parse_config(R"(
      model_warmup [{ inputs [{ key: "x" value { dims: [1,] } }] },]
      input [{ name: "x" format: FORMAT_NCHW optional: true }]
      output [{ name: "y" label_filename: "a,]" }]
      version_policy { all { a: 1 } })");
  EXPECT_EQ(config.latest, 0);
  EXPECT_THAT(config.ignored, ElementsAre("model_warmup", "input.format", "input.optional",
                                          "version_policy.all.a"));
  EXPECT_EQ(config.outputs.at(0).label_file, "a,]");
}

TEST(Config, WhatIsWrongIsNamedWithItsLine) {
  std::string deep;
  for (int i = 0; i < 1000; ++i) deep += "a{";
  for (const auto& [text, cause] : std::initializer_list<std::pair<std::string, std::string>>{
           {"\n\nmax_batch_size: -1", "line 3: max_batch_size is '-1'"},
           {"max_batch_size: 1,000", "line 1: Expected identifier, got: 000"},
           {"input { name: \"x\"", "line 1: Expected identifier"},
           {"name: \"x\nb: \"", "line 1: Multiline strings are not allowed"},
           {"\nname: “x”", "line 2: a curly quote"},
           {"input: 3", R"(line 1: Expected "{", found "3")"},
           {"instance_group { kind: KIND_TPU }", R"("KIND_TPU" for field "kind")"},
           {"default_model_filename: \"../../x.onnx\"", "a name in the version's folder"},
           {"version_policy { specific {} }", "one with versions"},
           {"version_policy { newest {} }", "version_policy.newest must be latest, all or"},
           {"version_policy { latest { num_versions: 0 } }", "num_versions is '0'"},
           {"instance_group { count: 4097 }", "at most 4096"},
           {"input { dims: 1 }", "an input must have a name"},
           {"output { name: 'y' dims: -2 }", "output 'y' has a size below -1"},
           {"input { name: 'x' reshape {} }", "must have dims"},
           {"[a.b]: 1", "line 1: Ignoring extension"},
           {"# a\r\n\r\nbatch_input [{ kind: X }]", "unsupported: line 3: batch_input"},
           {"ensemble_scheduling {}", "unsupported: line 1: ensembles"},
           {"sequence_batching {}", "unsupported: line 1: sequence_batching"},
           {"backend: \"python\"", "the backend 'python' is not supported"},
           {deep, "too deep"}}) {
    EXPECT_THAT(failure_of([&] { parse_config(text); }), HasSubstr(cause));
  }
}

TEST(Interface, AReshapeCarriesTheSizesThatVary) {
  const Ports ports{{{"x", DataType::f32, Shape{-1, -1, 6}}}, {{"y", DataType::f32, Shape{-1}}}};
  const Interface interface(ports, parse_config(R"(max_batch_size: 4
      input { name: "x" dims: [2, 3, -1] reshape { shape: [-1, 6] } }
      output { name: "y" dims: 1 reshape {} })"));
  const InferRequest request{.inputs = {{"x", Tensor(DataType::f32, {4, 2, 3, 5})}}};
  EXPECT_THAT(interface.accept(request)["x"].shape(), ElementsAre(4, 5, 6));
  const auto outputs = interface.select(request, {{"y", Tensor(DataType::f32, {4})}});
  EXPECT_THAT(outputs[0].tensor.shape(), ElementsAre(4, 1));
}

TEST(Interface, AConfigMustFitItsModel) {
  const Ports ports{{{"x", DataType::f32, Shape{1, -1}}}, {}};
  for (const auto& [text, cause] :
       {std::pair{"max_batch_size: 2", "with no batch axis"},
        {"input { name: 'w' }", "no input 'w'"},
        {"input { name: 'x' data_type: TYPE_FP16 }", "but it is TYPE_FP32"},
        {"input { name: 'x' dims: 4 reshape { shape: [1, 5] } }", "cannot be reshaped"}}) {
    EXPECT_THAT(failure_of([&] { Interface(ports, parse_config(text)); }), HasSubstr(cause));
  }
  const Interface narrowed(ports, parse_config("input { name: 'x' dims: [-1, 8] }"));
  EXPECT_EQ(narrowed.inputs()[0].shape, Shape({1, 8}));
}

}  // namespace
}  // namespace plait::server
