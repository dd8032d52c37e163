#include "runtime/cli/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <optional>
#include <string>

#include "plait/error.h"
#include "runtime/cli/elements.h"
#include "runtime/cli/text.h"

namespace plait::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

struct NumpyType {
  std::string_view code;
  DataType type;

  std::size_t width() const { return code[1] - '0'; }
};

constexpr std::array<NumpyType, 12> kTypes = {{
    {"b1", DataType::boolean},
    {"f2", DataType::f16},
    {"f4", DataType::f32},
    {"f8", DataType::f64},
    {"i1", DataType::i8},
    {"i2", DataType::i16},
    {"i4", DataType::i32},
    {"i8", DataType::i64},
    {"u1", DataType::u8},
    {"u2", DataType::u16},
    {"u4", DataType::u32},
    {"u8", DataType::u64},
}};

[[noreturn]] void refuse(const std::string& cause) {
  throw Error(ErrorCode::invalid_argument, cause);
}

struct Header {
  NumpyType type;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> type;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    items_until("}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) refuse("it holds records, not numbers");
        type = quoted();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape = sizes();
      } else {
        malformed("'descr', 'fortran_order' or 'shape'");
      }
    });
    if (!type || !fortran_order || !shape) malformed("'descr', 'fortran_order' and 'shape'");
    return {find_type(*type), type->starts_with('>'), *fortran_order, *shape};
  }

 private:
  [[noreturn]] static void malformed(std::string_view expected) {
    refuse("its header is malformed: expected " + std::string(expected));
  }

  static NumpyType find_type(std::string_view name) {
    const std::string_view code = name.substr(name.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto* found = std::ranges::find(kTypes, code, &NumpyType::code);
    if (found == kTypes.end()) {
      refuse("its elements are of type '" + std::string(name) +
             "'; use bool, an integer type, float16, float32 or float64");
    }
    return *found;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size()));
  }

  bool accept(std::string_view word) {
    skip_spaces();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) malformed("'" + std::string(word) + "'");
  }

  template <class F>
  void items_until(std::string_view closer, const F& item) {
    while (!accept(closer)) {
      item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) malformed("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    items_until(")", [&] {
      std::int64_t size = -1;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error == std::errc::result_out_of_range) refuse("a size in its shape overflows");
      if (size < 0) malformed("a size");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 marked its long integers.
      shape.push_back(size);
    });
    return shape;
  }

  std::string_view rest_;
};

std::string_view take(std::string_view& bytes, std::size_t count, const std::string& part) {
  if (count > bytes.size()) {
    refuse("it is cut off: " + part + " needs " + std::to_string(count) + " bytes, and " +
           std::to_string(bytes.size()) + " are left");
  }
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

Header take_header(std::string_view& bytes) {
  if (!bytes.starts_with(kMagic)) {
    refuse(bytes.starts_with("PK") ? "it is an .npz archive; save each array with numpy.save"
                                   : "it is not an .npy file, as numpy.save writes them");
  }
  bytes.remove_prefix(kMagic.size());
  const int version = static_cast<unsigned char>(take(bytes, 2, "the version")[0]);
  if (version < 1 || version > 3) {
    refuse("it has version " + std::to_string(version) + " of the format; 1 to 3 are supported");
  }
  std::uint32_t length = 0;
  std::ranges::copy(take(bytes, version == 1 ? 2 : 4, "the header's length"),
                    reinterpret_cast<char*>(&length));
  return HeaderParser(take(bytes, length, "the header")).parse();
}

std::size_t data_size(const Header& header) {
  if (std::ranges::count(header.shape, 0) > 0) return 0;
  std::size_t size = header.type.width();
  for (const std::int64_t extent : header.shape) {
    if (__builtin_mul_overflow(size, extent, &size)) {
      refuse("the size of its shape, " + shape_text(header.shape) + ", overflows");
    }
  }
  return size;
}

/// Copies elements whose first axis varies fastest into row-major order.
void copy_from_fortran_order(std::string_view data, const Shape& shape, std::size_t width,
                             char* out) {
  for (std::size_t source = 0; source * width < data.size(); ++source) {
    std::size_t target = 0;
    std::size_t rest = source;
    for (const std::int64_t extent : shape) {
      target = (target * extent) + (rest % extent);
      rest /= extent;
    }
    data.copy(out + (target * width), width, source * width);
  }
}

/// In a type that NumPy has, and that holds the elements exactly.
Tensor widened(const Tensor& tensor) {
  Tensor wide(is_floating(tensor.type()) ? DataType::f32 : DataType::i8, tensor.shape());
  for (std::size_t i = 0; i < tensor.size(); ++i) set_element(wide, i, element(tensor, i));
  return wide;
}

}  // namespace

Tensor decode_npy(std::string_view bytes) {
  const Header header = take_header(bytes);
  const std::string_view data = take(bytes, data_size(header), "shape " + shape_text(header.shape));

  Tensor tensor(header.type.type, header.shape);
  char* const begin = static_cast<char*>(tensor.data());
  char* const end = begin + data.size();
  const std::size_t width = header.type.width();
  if (header.fortran_order) {
    copy_from_fortran_order(data, header.shape, width, begin);
  } else {
    std::ranges::copy(data, begin);
  }
  if (header.big_endian) {
    for (char* item = begin; item != end; item += width) std::reverse(item, item + width);
  }
  if (tensor.type() == DataType::boolean) {
    std::replace_if(begin, end, [](char byte) { return byte != 0; }, 1);
  }
  return tensor;
}

void encode_npy(const Tensor& tensor, std::ostream& out) {
  const auto* type = std::ranges::find(kTypes, tensor.type(), &NumpyType::type);
  if (type == kTypes.end()) return encode_npy(widened(tensor), out);

  std::string header =
      "{'descr': '<" + std::string(type->code) + "', 'fortran_order': False, 'shape': (";
  for (const std::int64_t extent : tensor.shape()) header += std::to_string(extent) + ", ";
  header += ")}";
  // The format asks for a final newline, and for data that starts at a multiple of 64 bytes.
  constexpr std::size_t kPreamble = kMagic.size() + 4;
  header.append(63 - ((kPreamble + header.size()) % 64), ' ').push_back('\n');
  if (header.size() > 0xffff) refuse("the tensor has too many axes for NumPy");

  out << kMagic << '\1' << '\0' << static_cast<char>(header.size() % 256)
      << static_cast<char>(header.size() / 256) << header;
  out.write(static_cast<const char*>(tensor.data()),
            static_cast<std::streamsize>(tensor.byte_size()));
}

}  // namespace plait::cli
