#include "graph/passes/batch.h"

#include <gmock/gmock.h>

#include "graph/ir/text.h"

namespace plait::ir {
namespace {

/// `body` computes %y from x: f32[n, s, 4], a table and a square matrix.
bool is_batch(const std::string& body) {
  const Graph graph = parse("input %x: f32[n, s, 4] input %table: f32[9, 4] input %w: f32[4, 4] " +
                            body + " output %y");
  const std::optional<Batch> batch = find_batch(graph);
  if (batch) EXPECT_THAT(batch->is_batched, testing::ElementsAre(true, false, false));
  return batch.has_value();
}

/// Positions in the flattened x, from the item's number times `stride`, and `offsets` more.
std::string look_up(const std::string& stride, const std::string& offsets) {
  return "%i = iota() {length = n} %j = iota() {length = " + offsets +
         "} %c = reshape(%i) {shape = [n, 1]} %k = dims() {shape = 1, to = \"i64\", values = " +
         stride + "} %m = mul(%c, %k) %p = add(%j, %m) %f = reshape(%x) {shape = [n*s, 4]}" +
         " %y = gather(%f, %p) {axis = 0}";
}

TEST(FindBatch, FollowsItemsThroughOperatorsThatKeepThemApart) {
  for (const std::string& body : std::vector<std::string>{
           "%y = matmul(%x, %w)",
           "%y = softmax(%x) {axis = 1}",
           "%y = reduce_sum(%x) {axes = [1, 2]}",
           "%y = reshape(%x) {shape = [n*s, 4]}",
           "%y = concat(%x, %x) {axis = 1}",
           "%i = cast(%x) {to = \"i64\"} %y = gather(%table, %i) {axis = 0}",
           "%t = transpose(%x) {perm = [0, 2, 1]} %y = matmul(%x, %t)",
           "%b = broadcast(%w) {shape = [n, 4, 4]} %y = concat(%b, %x) {axis = 1}",
           ("%t = transpose(%x) {perm = [1, 0, 2]} %f = reshape(%t) {shape = [s*n, 4]}"
            " %m = matmul(%f, %w) %u = reshape(%m) {shape = [s, n, 4]}"
            " %y = transpose(%u) {perm = [1, 0, 2]}"),
           look_up("s", "s"),
       }) {
    EXPECT_TRUE(is_batch(body)) << body;
  }
}

TEST(FindBatch, RefusesWhatMixesCountsOrReordersThem) {
  for (const std::string& body : std::vector<std::string>{
           "%y = softmax(%x) {axis = 0}",
           "%y = cumsum(%x) {axis = 0}",
           "%y = layer_norm(%x) {axis = 0, epsilon = 0.1}",
           "%m = reduce_max(%x) {axes = 0} %y = sub(%x, %m)",
           "%y = concat(%x, %x) {axis = 0}",
           "%y = transpose(%x) {perm = [1, 0, 2]}",
           "%y = slice(%x) {shape = [n, s, 4], starts = [n - 1, 0, 0], steps = [-1, 1, 1]}",
           "%k = dims() {shape = 1, to = \"f32\", values = n} %y = mul(%x, %k)",
           "%y = iota() {length = n}",
           "%i = iota() {length = n} %y = cast(%i) {to = \"f32\"}",
           "%i = iota() {length = n} %y = gather(%table, %i) {axis = 0}",
           "%i = cast(%x) {to = \"i64\"} %y = gather(%x, %i) {axis = 0}",
           ("%f = reshape(%x) {shape = [n, 4*s]} %t = transpose(%f) {perm = [1, 0]}"
            " %y = matmul(%f, %t)"),
           "%t = transpose(%x) {perm = [1, 0, 2]} %y = reshape(%t) {shape = [n, s, 4]}",
           "%t = transpose(%x) {perm = [1, 0, 2]} %y = reshape(%t) {shape = [s*n, 4]}",
           "%u = reshape(%x) {shape = [s, n, 4]} %y = transpose(%u) {perm = [1, 0, 2]}",
           "%y = neg(%w)",
           look_up("s", "s + 1"),
           look_up("1", "s"),
       }) {
    EXPECT_FALSE(is_batch(body)) << body;
  }
}

}  // namespace
}  // namespace plait::ir
