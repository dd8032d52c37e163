#pragma once

#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "plait/error.h"
#include "plait/model.h"
#include "runtime/conform/inputs.h"
#include "runtime/conform/watch.h"

namespace plait::conform {

/// Says what comes next, as in "alone at n = 3", so that a crash or a hang can be placed.
using Announce = std::function<void(const std::string& step)>;

/// The checks of one compiled case. Each throws a fault that says what is wrong.
class Trial {
 public:
  Trial(const Case& c, const Model& model, Watch& watch, const Announce& announce)
      : case_(c), model_(model), watch_(watch), announce_(announce) {}

  /// Comes first. In all the others, a request must give what it gave here, bit for bit.
  void run_alone(std::vector<Run> runs, const Model& oracle);
  /// In groups as large as the device allows.
  void run_woven();
  /// With the buffers there, if the device takes both kinds.
  void run_in_device_memory();
  /// Different shapes on all streams, until enough submits have been seen to overlap.
  void run_at_once();
  /// One member of a group, before the first step and after it.
  void cancel();
  /// Makes a second model, through `restore` if there is one, and drops it while both have
  /// requests in flight.
  void tear_down(const std::function<Model()>& compile);

 private:
  using Outcome = std::variant<Tensors, Error>;

  struct Request {
    Run run;
    Outcome expected;
    Outcome lone;
  };
  using Group = std::vector<const Request*>;

  static Outcome outcome_of(const std::function<Tensors()>& result);
  /// With `may_be_cancelled`, that error is right too.
  static void expect_as_alone(const Request& request, const Outcome& outcome,
                              bool may_be_cancelled = false);

  std::vector<Group> groups_of(std::span<const Request* const> requests) const;
  /// `trigger` is a hook of the watch, which then cancels the member `victim`.
  void run_group(const Group& group, std::function<void()>* trigger = nullptr,
                 std::size_t victim = 0);
  /// Three of the small requests, or as many as there are.
  std::span<const Request* const> few() const;

  const Case& case_;
  const Model& model_;
  Watch& watch_;
  const Announce& announce_;
  std::vector<Request> requests_;
  /// Those that are cheap to repeat, the empty ones last.
  Group small_;
};

}  // namespace plait::conform
