#include "base/fault.h"
#include "runtime/conform/case.h"

namespace plait::conform {
namespace {

using base::str;

constexpr std::string_view kSame =
    "strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]";
constexpr std::string_view kUnpadded =
    "strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]";
constexpr std::string_view kHalving =
    "strides = [2, 2], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]";
constexpr std::string_view kUneven =
    "strides = [2, 3], dilations = [2, 1], pads_before = [0, 2], pads_after = [1, 0]";
constexpr std::string_view kLine = "strides = 2, dilations = 2, pads_before = 2, pads_after = 1";
constexpr std::string_view kVolume =
    "strides = [1, 2, 1], dilations = [1, 1, 1], pads_before = [1, 0, 1], pads_after = [0, 1, 1]";

std::vector<Sizes> images() {
  return {{"b", {1, 2, 0, 3}}, {"h", {7, 12, 5, 6}}, {"w", {7, 17, 5, 9}}};
}

Case conv(std::string_view name, std::string_view input, std::string_view weights,
          const std::string& attrs, std::string_view types = "f32") {
  return {str("conv/", name),
          str("input %x: $T[", input, "]  constant %w: $T[", weights, "] = random",
              "  %y = conv(%x, %w) {", attrs, "}  output %y"),
          images(), Tolerance::sum, types};
}

Cases convolutions() {
  const std::string same = str("{groups = 1, ", kSame, "}");
  return {
      conv("3x3", "b, 5, h, w", "7, 5, 3, 3", str("groups = 1, ", kSame), kReals),
      conv("3x3_wide", "b, 64, h, w", "80, 64, 3, 3", str("groups = 1, ", kSame)),
      conv("1x1", "b, 33, h, w", "17, 33, 1, 1", str("groups = 1, ", kUnpadded)),
      conv("1x1_padded", "b, 16, h, w", "16, 16, 1, 1", str("groups = 1, ", kHalving)),
      conv("stem", "b, 3, h, w", "16, 3, 7, 7", str("groups = 1, ", kHalving)),
      conv("dilated", "b, 4, h, w", "6, 4, 3, 2", str("groups = 1, ", kUneven)),
      conv("groups", "b, 6, h, w", "9, 2, 3, 3", str("groups = 3, ", kHalving)),
      conv("depthwise", "b, 19, h, w", "19, 1, 3, 3", str("groups = 19, ", kSame)),
      conv("depthwise_doubling", "b, 4, h, w", "8, 1, 3, 3", str("groups = 4, ", kSame)),
      conv("channels_last", "b, h, w, 6", "10, 3, 3, 3",
           str("groups = 2, channels_last = 1, ", kHalving)),
      conv("1d", "b, 4, w", "5, 4, 3", str("groups = 1, ", kLine)),
      conv("1d_groups", "b, 6, w", "10, 3, 4", str("groups = 2, ", kLine)),
      conv("1d_depthwise", "b, 70, w", "70, 1, 3", str("groups = 70, ", kLine)),
      conv("1d_stride_past_the_window", "b, 4, w", "6, 2, 1", str("groups = 2, ", kLine)),
      conv("wide_groups", "b, 4, h, w", "80, 2, 3, 2", str("groups = 2, ", kUneven)),
      conv("3d", "b, 3, 4, h, w", "5, 3, 2, 3, 3", str("groups = 1, ", kVolume)),
      conv("no_channels", "b, 0, h, w", "3, 0, 3, 3", str("groups = 1, ", kSame)),
      conv("padding_past_the_window", "b, 2, h, w", "3, 2, 2, 2",
           "groups = 1, strides = [1, 1], dilations = [1, 1], pads_before = [3, 0], pads_after = "
           "[0, 4]"),
      conv("padding_from_sizes", "b, 2, h, w", "3, 2, 3, 3",
           "groups = 1, strides = [2, 2], dilations = [1, 1], pads_before = [h - 2*div(h, 2), 0], "
           "pads_after = [1, 1]"),
      {"conv/large",
       str("input %x: f32[1, 2, h, 131]  constant %w: f32[70, 2, 3, 3] = random",
           "  %y = conv(%x, %w) ", same, "  output %y"),
       {{"h", {141, 37}}},
       Tolerance::sum},
      // Winograd's larger tiles and the FFT fail these two.
      {"conv/whole_numbers",
       str("input %n: i32[b, 16, h, w]  constant %w: f32[16, 16, 3, 3] = 3",
           "  %x = cast(%n) {to = \"f32\"}  %y = conv(%x, %w) ", same, "  output %y"),
       images(), Tolerance::exact},
      {"conv/infinity_stays_in_its_windows",
       str("input %n: f32[b, 16, h, w]  constant %w: f32[16, 16, 3, 3] = random",
           "  constant %limit: f32[] = 1.99  constant %infinity: f32[] = inf",
           "  %rare = less(%limit, %n)  %x = select(%rare, %infinity, %n)  %y = conv(%x, %w) ",
           same, "  output %y"),
       images(), Tolerance::sum},
      {"conv/variable_weights",
       str("input %x: f32[b, 4, h, w]  input %w: f32[f, 4, 3, 3]  input %bias: f32[f]",
           "  %y = conv(%x, %w, %bias) ", same, "  output %y"),
       {{"b", {1, 2}}, {"h", {5, 8}}, {"w", {6, 3}}, {"f", {3, 17}}},
       Tolerance::sum},
      {"conv/scale_shift_relu",
       str("input %x: f32[b, 8, h, w]  constant %w: f32[20, 8, 3, 3] = random",
           "  constant %scale: f32[20, 1, 1] = random  constant %shift: f32[20, 1, 1] = random",
           "  %c = conv(%x, %w) ", same,
           "  %s = mul(%c, %scale)  %t = add(%s, %shift)  %y = relu(%t)  output %y"),
       images(), Tolerance::sum},
      {"conv/leaky_relu_after_each_method",
       str("input %x: f32[b, 16, h, w]  constant %slope: f32[] = 0.1  constant %bias: f32[16] = "
           "random",
           "  constant %u: f32[16, 16, 3, 3] = random  constant %v: f32[16, 1, 3, 3] = random",
           "  constant %w: f32[16, 4, 3, 3] = random", "  %c = conv(%x, %u) ", same,
           "  %cs = mul(%c, %slope)  %p = max(%c, %cs)",
           "  %d = conv(%p, %v, %bias) {groups = 16, ", kSame, "}  %dr = add(%d, %p)",
           "  %ds = mul(%dr, %slope)  %q = max(%dr, %ds)",
           "  %e = conv(%q, %w, %bias) {groups = 4, ", kSame, "}  %er = add(%e, %q)",
           "  %es = mul(%er, %slope)  %y = max(%er, %es)  output %y"),
       images(), Tolerance::sum},
      {"conv/shuffled_and_flattened",
       str("input %x: f32[b, 2, h, w]  constant %w: f32[12, 2, 3, 3] = random",
           "  constant %picks: i64[3] = [2, 0, -1]  %c = conv(%x, %w) ", same, R"(
           %split = reshape(%c) {shape = [b, 3, 2, 2, h, w]}
           %spread = transpose(%split) {perm = [0, 1, 4, 2, 5, 3]}
           %large = reshape(%spread) {shape = [b, 3, 2*h, 2*w]}
           %picked = gather(%large, %picks) {axis = 2}  %summed = cumsum(%picked) {axis = 3}
           %mixed = transpose(%split) {perm = [0, 2, 3, 1, 4, 5]}
           %shuffled = reshape(%mixed) {shape = [b, 12, 1, h*w, 1]}  %positive = relu(%shuffled)
           %flat = reshape(%c) {shape = [b, 12*h*w]}
           output %summed  output %positive  output %flat)"),
       images(), Tolerance::sum},
      {"conv/residual_block",
       str("input %x: f32[b, 16, h, w]  constant %bias: f32[16] = random",
           "  constant %u: f32[16, 16, 3, 3] = random  constant %v: f32[16, 16, 1, 1] = random",
           "  %c = conv(%x, %u, %bias) ", same, "  %r = relu(%c)",
           "  %d = conv(%r, %v, %bias) {groups = 1, ", kUnpadded,
           "}  %s = add(%d, %r)  %t = relu(%s)", "  %p = max_pool(%t) {window = [3, 3], ", kHalving,
           "}", "  %y = reduce_mean(%p) {axes = [2, 3]}  output %y  output %r"),
       images(), Tolerance::sum},
  };
}

void add_pools(Cases& cases, std::string_view op, std::string_view variant,
               std::string_view flags) {
  const bool picks = op == "max_pool";
  const auto add = [&](std::string_view name, std::string_view input, const std::string& attrs,
                       std::string_view types = "f32") {
    cases.push_back(
        {str(op, "/", variant, name),
         str("input %x: $T[", input, "]  %y = ", op, "(%x) {", flags, attrs, "}  output %y"),
         images(),
         picks ? Tolerance::exact : Tolerance::sum,
         types,
         {{"", -9, 3}}});
  };
  add("3x3", "b, 19, h, w", str("window = [3, 3], ", kHalving),
      picks ? "f32 f16 f64 i8 u8" : kReals);
  add("ceil_mode", "b, 3, h, w", str("window = [2, 2], ceil_mode = 1, ", kHalving));
  add("ceil_mode_uneven", "b, 3, h, w", str("window = [2, 3], ceil_mode = 1, ", kUneven));
  add("channels_last", "b, h, w, 21", str("window = [3, 2], channels_last = 1, ", kSame));
  add("1d", "b, 4, w", str("window = 3, ", kLine));
  add("3d", "b, 2, 4, h, w", str("window = [2, 3, 2], ", kVolume));
}

}  // namespace

Cases window_cases() {
  Cases cases = convolutions();
  add_pools(cases, "max_pool", "", "");
  add_pools(cases, "avg_pool", "", "");
  add_pools(cases, "avg_pool", "counting_pads_", "count_pads = 1, ");
  cases.push_back(
      {"max_pool_indices/extremes",
       str("input %x: $T[b, 3, h, w]  %y = max_pool_indices(%x) {window = [2, 3], ceil_mode = 1, ",
           kUneven, "}  %z = max_pool_indices(%x) {window = [3, 3], ", kSame,
           "}  output %y  output %z"),
       images(),
       Tolerance::exact,
       "f32 u8",
       {{.extremes = true}}});
  cases.push_back(
      {"col2im/overlapping",
       str("input %taps: $T[b, 2, 9, h, w]  %x = reshape(%taps) {shape = [b, 2, 9, h*w]}",
           "  %y = col2im(%x) {window = [3, 3], image = [h, w], ", kSame,
           "}  %z = col2im(%x) {window = [3, 3], image = [2*h, 2*w], ", kHalving,
           "}  output %y  output %z"),
       images(), Tolerance::sum, "f32 i32"});
  cases.push_back({"max_pool/extremes",
                   str("input %x: f32[b, 17, h, w]  %y = max_pool(%x) {window = [2, 2], ", kHalving,
                       "}  output %y"),
                   images(),
                   Tolerance::exact,
                   "f32",
                   {{.extremes = true}}});
  return cases;
}

}  // namespace plait::conform
