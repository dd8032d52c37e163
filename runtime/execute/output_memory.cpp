#include "runtime/execute/output_memory.h"

#include <sys/mman.h>

#include <atomic>
#include <utility>

#include "base/memory.h"
#include "graph/ir/bytes.h"
#include "runtime/execute/packing.h"
#include "runtime/process/budget.h"

namespace plait::core {
namespace {

/// The allocator reuses smaller blocks by itself. From this size on, they start on a page.
constexpr std::size_t kLarge = std::size_t{2} << 20;
constexpr std::size_t kHuge = std::size_t{64} << 20;

struct Block {
  std::shared_ptr<std::byte> memory;
  std::size_t bytes = 0;
  /// For the time that it is spare.
  base::Charge charge{base::Use::requests};
};

}  // namespace

/// Holds at most one block. It has no lock, which a fork could leave held.
class OutputMemory::Spare {
 public:
  ~Spare() { exchange(nullptr); }

  std::unique_ptr<Block> exchange(std::unique_ptr<Block> block) {
    return std::unique_ptr<Block>(block_.exchange(block.release()));
  }

 private:
  std::atomic<Block*> block_ = nullptr;
};

Tensor OutputMemory::allocate(DataType type, Shape shape, base::Charge& charge) {
  const std::size_t bytes = ir::byte_count(static_cast<ir::DType>(type), shape);
  std::unique_ptr<Block> block = spare_ ? spare_->exchange(nullptr) : nullptr;
  if (block && (block->bytes < bytes || block->bytes > bytes + bytes / 4)) block.reset();
  if (block) block->charge.force(0);
  charge.add(bytes);
  if (bytes < kLarge) return uninitialised(type, std::move(shape), base::Use::uncounted);
  if (!block) block = std::make_unique<Block>(Block{base::allocate_pages(bytes), bytes});
  if (!spare_) spare_ = std::make_shared<Spare>();
  const std::shared_ptr<Block> owner(block.release(), [home = std::weak_ptr(spare_)](Block* used) {
    std::unique_ptr<Block> dropped(used);
    const std::shared_ptr<Spare> spare = home.lock();
    if (!spare || dropped->bytes > Budget::host().unused() / 2) return;
    dropped->charge.force(dropped->bytes);
    // The system may take the pages back if it runs short. That slows their next use.
    if (dropped->bytes >= kHuge)
      madvise(dropped->memory.get(), dropped->bytes / kLarge * kLarge, MADV_FREE);
    spare->exchange(std::move(dropped));
  });
  return Tensor::wrap(type, std::move(shape), owner->memory.get(), bytes, owner);
}

}  // namespace plait::core
