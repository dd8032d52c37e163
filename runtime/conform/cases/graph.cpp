// What concerns a whole graph rather than one operator: aliases, memory reuse, and many requests.
#include "runtime/conform/case.h"

namespace plait::conform {

Cases graph_cases() {
  const std::vector<Sizes> mixed{{"b", {1, 2, 1, 3, 1, 0}}, {"s", {1, 9, 33, 4, 70, 5, 16}}};
  return {
      {"graph/aliased_outputs",
       R"(
         input %x: f32[n]  input %unused: f32[2]  constant %c: f32[3] = [1, 2, 3]
         %y = neg(%x)  %view = reshape(%y) {shape = [1, n]}
         output %x as same  output %c  output %y  output %y as again  output %view)",
       {awkward("n")}},
      {"graph/values_that_outlive_others",
       R"(
         input %x: f32[n, n]
         %a = neg(%x)  %b = transpose(%a) {perm = [1, 0]}  %c = concat(%b, %a) {axis = 0}
         %d = slice(%c) {starts = [1, 0], steps = [2, 1], shape = [n, n]}
         %e = transpose(%d) {perm = [1, 0]}  %f = max(%e, %b)  %y = sub(%f, %a)
         output %y)",
       {{"n", {3, 40, 1, 0, 17}}}},
      {.name = "concurrent/mvn",
       .text = "input %x: f32[b, 3, s]  %y = layer_norm(%x) {axis = 1, epsilon = 1e-9}  output %y",
       .sizes = mixed,
       .tolerance = Tolerance::sum,
       .concurrent = true},
      {.name = "concurrent/encoder_layer",
       .text = R"(
         input %ids: i64[b, s]  input %bias: f32[b, 1, 1, s]
         constant %table: f32[50, 32] = random  constant %mix: f32[32, 32] = random
         constant %up: f32[32, 72] = random  constant %down: f32[72, 32] = random
         constant %scale: f32[32] = random  constant %shift: f32[32] = random
         %x = gather(%table, %ids) {axis = 0}  %p = matmul(%x, %mix)
         %split = reshape(%p) {shape = [b, s, 2, 16]}  %h = transpose(%split) {perm = [0, 2, 1, 3]}
         %a = attention(%h, %h, %h, %bias) {scale = 0.03125}
         %back = transpose(%a) {perm = [0, 2, 1, 3]}  %joined = reshape(%back) {shape = [b, s, 32]}
         %sum = add(%joined, %x)  %n = layer_norm(%sum, %scale, %shift) {axis = 2, epsilon = 1e-5}
         %wide = matmul(%n, %up)  %g = gelu(%wide)  %narrow = matmul(%g, %down)  %y = add(%narrow, %n)
         %pooled = reduce_mean(%y) {axes = 1}
         output %y  output %pooled)",
       .sizes = mixed,
       .tolerance = Tolerance::sum,
       .fills = {{"ids", 0, 49}},
       .concurrent = true},
      {.name = "concurrent/convolution",
       .text = R"(
         input %x: f32[b, 8, 6, s]  constant %w: f32[16, 8, 3, 3] = random
         %c = conv(%x, %w) {groups = 1, strides = [1, 1], dilations = [1, 1],
                            pads_before = [1, 1], pads_after = [1, 1]}
         %y = relu(%c)
         output %y)",
       .sizes = mixed,
       .tolerance = Tolerance::sum,
       .concurrent = true},
      // One index in eleven is out of range, so good and bad requests meet in a group.
      {.name = "concurrent/bad_request_among_good",
       .text = R"(
         input %ids: i64[s]  constant %table: f32[10, 16] = random  constant %w: f32[16, 8] = random
         %x = gather(%table, %ids) {axis = 0}  %y = matmul(%x, %w)
         output %y)",
       .sizes = {{"s", {1, 200, 2, 1, 3, 150, 1, 2}}},
       .tolerance = Tolerance::sum,
       .fills = {{"ids", 0, 10}},
       .has_bad_runs = true,
       .concurrent = true},
  };
}

}  // namespace plait::conform
