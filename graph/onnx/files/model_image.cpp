#include "graph/onnx/files/model_image.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/fault.h"
#include "base/memory.h"
#include "graph/onnx/proto/wire.h"

namespace plait::onnx {
namespace {

/// Smaller fields are read with their neighbours, in pieces of at least this size.
constexpr std::size_t kLarge = 16 << 10;
/// A tag and a length, or a tag and a number.
constexpr std::size_t kLongestHeader = 20;
/// What is nested deeper is read whole.
constexpr int kMostDepth = 32;

enum class Part : std::uint8_t { model, function, graph, node, attribute, tensor, elements };

struct Nesting {
  Part outer;
  std::uint64_t field;
  Part inner;
};

/// The ways from a model to elements of a fixed width, by the field numbers of onnx.proto.
constexpr auto kNestings = std::to_array<Nesting>({
    {Part::model, 7, Part::graph},
    {Part::model, 25, Part::function},
    {Part::function, 7, Part::node},
    {Part::graph, 1, Part::node},
    {Part::graph, 5, Part::tensor},
    {Part::node, 5, Part::attribute},
    {Part::attribute, 5, Part::tensor},
    {Part::attribute, 6, Part::graph},
    {Part::tensor, 4, Part::elements},
    {Part::tensor, 9, Part::elements},
    {Part::tensor, 10, Part::elements},
});

std::optional<Field> take_unless_damaged(std::string_view& bytes) {
  try {
    return take_field(bytes);
  } catch (const base::Fault&) {
    return std::nullopt;
  }
}

}  // namespace

/// Goes through the file once, from its start to its end.
class ModelImage::Reader {
 public:
  Reader(const base::File& file, ModelImage& image) : file_(file), image_(image) {}

  void read(std::string_view message, Part part, int depth) {
    for (std::string_view rest = message; !rest.empty();) {
      const std::uint64_t start = image_.offset_of(rest);
      read_up_to(start + kLongestHeader);
      const std::optional<Field> field = take_unless_damaged(rest);
      // The parser stops there too, which spares reading a large file of another kind.
      if (!field) return;
      if (image_.offset_of(rest) - start < kLarge || depth == kMostDepth) continue;
      const auto* nesting = std::ranges::find_if(kNestings, [&](const Nesting& known) {
        return known.outer == part && known.field == field->number();
      });
      if (nesting == kNestings.end()) continue;
      if (nesting->inner == Part::elements) {
        image_.holes_.insert(image_.offset_of(field->bytes()));
        done_ = std::max(done_, image_.offset_of(rest));
      } else {
        read(field->bytes(), nesting->inner, depth + 1);
      }
    }
    read_up_to(image_.offset_of(message) + message.size());
  }

 private:
  void read_up_to(std::uint64_t end) {
    if (end <= done_) return;
    end = std::min<std::uint64_t>(std::max(end, done_ + kLarge), image_.size_);
    file_.read(done_, std::as_writable_bytes(std::span(image_.memory_.get() + done_, end - done_)));
    done_ = end;
  }

  const base::File& file_;
  ModelImage& image_;
  std::uint64_t done_ = 0;
};

ModelImage::ModelImage(const base::File& file, std::uint64_t size)
    : memory_(std::reinterpret_pointer_cast<char>(base::allocate_pages(size, base::Pages::sparse))),
      size_(size) {
  Reader(file, *this).read(bytes(), Part::model, 0);
}

}  // namespace plait::onnx
