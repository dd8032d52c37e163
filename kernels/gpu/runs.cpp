// Elements are shifted in and out of their words, since Intel's compiler keeps a union in memory.
#include "kernels/gpu/runs.h"

#include <algorithm>

#include "base/fault.h"
#include "kernels/gpu/elements.h"

namespace plait::gpu::kernels {
namespace {

using base::str;
using ir::DType;

/// A run as the variables word0, word1 and so on, each of which is one load.
struct Words {
  Words(DType element, int elements)
      : dtype(element), size(static_cast<int>(ir::size_of(element))), width(elements) {}

  int count() const { return static_cast<int>(ceil_div(size * width, 16)); }
  std::string type() const {
    const int bytes = std::min(size * width, 16);
    return bytes >= 8 ? str("uint", bytes / 4) : str("u", 8 * bytes);
  }
  /// The 32 bits, or fewer, that hold that byte.
  std::string part(int byte) const {
    return size * width < 8
               ? "word0"
               : str("word", byte / 16, ".", std::string_view("xyzw").substr(byte % 16 / 4, 1));
  }

  std::string unpacked(int i) const {
    const int byte = i * size;
    const std::string bits = size == 8 ? str("((u64)", part(byte + 4), " << 32 | ", part(byte), ")")
                                       : str("(", part(byte), " >> ", byte % 4 * 8, ")");
    return dtype == DType::f32 || dtype == DType::f64 ? from_bits(dtype, bits)
                                                      : str("(", stored_type(dtype), ")", bits);
  }

  std::string packed(int i) const {
    const int byte = i * size;
    const std::string bits = dtype == DType::f32 || dtype == DType::f64
                                 ? str("bits_of_", dtype, "(run.each[", i, "])")
                                 : str("(", stored_type(bits_type(dtype)), ")run.each[", i, "]");
    return str(part(byte), byte % 4 == 0 ? " = " : " |= ", "(u32)", bits, " << ", byte % 4 * 8,
               "; ", size == 8 ? str(part(byte + 4), " = (u32)(", bits, " >> 32); ") : "");
  }

  DType dtype;
  int size;
  int width;
};

}  // namespace

void declare_run(Printer& printer, std::string_view name, DType dtype, int width) {
  const Words words(dtype, width);
  const std::string word = words.type();
  std::string read;
  std::string write;
  for (int i = 0; i < words.count(); ++i) {
    read += numbered(str("const ", word, " word# = ((GLOBAL const ", word, "*)at)[#]; "), i);
    write += str(word, " word", i, "; ");
  }
  for (int i = 0; i < width; ++i) {
    read += str("run.each[", i, "] = ", words.unpacked(i), "; ");
    write += words.packed(i);
  }
  for (int i = 0; i < words.count(); ++i)
    write += numbered(str("((GLOBAL ", word, "*)at)[#] = word#; "), i);
  const std::string_view type = stored_type(dtype);
  const std::string if_wide =
      str("\n  if (n >= ", width, " && step == 1 && (u64)at % sizeof(", word, ") == 0) { ");
  const std::string else_each = str("}\n  else { UNROLL for (int i = 0; i < ", width, "; ++i) ");
  printer.declare(str("typedef struct { ", type, " each[", width, "]; } ", name, ";"));
  printer.declare(str("FUNCTION ", name, " read_", name, "(GLOBAL const ", type,
                      "* at, i64 n, i64 step) {\n  ", name, " run;", if_wide, read, else_each,
                      "run.each[i] = i < n ? at[i * step] : 0; }\n  return run;\n}"));
  printer.declare(str("FUNCTION void write_", name, "(GLOBAL ", type, "* at, i64 n, i64 step, ",
                      name, " run) {", if_wide, write, else_each,
                      "if (i < n) at[i * step] = run.each[i]; }\n}"));
}

}  // namespace plait::gpu::kernels
