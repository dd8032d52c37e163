// Compiled, never run: with each MEMBER that could alias, it must fail.
#include <memory>
#include <span>

#include "plugins/sdk/backend/kernel.h"

namespace {

template <class T>
struct Nested {
  struct Inner {
    T field;
  };
  std::array<std::vector<Inner>, 2> inner;
};

class Opaque {
 public:
  const int* get() const { return hidden_; }

 private:
  const int* hidden_ = nullptr;
};

constexpr int kSomewhere = 0;

struct Refers {
  const int& field = kSomewhere;
};

struct Candidate {
  struct Params {
    std::int64_t rows = 0;
    MEMBER member{};
  };

  void update(Params& params, const plait::sdk::Shapes& /*shapes*/) const { params.rows = 1; }
  void run(const Params& /*params*/, const plait::sdk::Bindings& /*io*/,
           plait::sdk::Workspace& /*workspace*/) const {}
};

[[maybe_unused]] plait::sdk::AnyKernel make() { return plait::sdk::AnyKernel(Candidate()); }

}  // namespace
