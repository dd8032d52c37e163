#include "plugins/sdk/executor/stream_executor.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/memory.h"

namespace plait::sdk {
namespace {

using Clock = std::chrono::steady_clock;

std::size_t add_bytes(std::size_t a, std::size_t b) {
  if (a + b > kMaxBytes) {
    base::fail(base::Code::out_of_memory, "out of memory: the request needs over ", kMaxBytes,
               " bytes");
  }
  return a + b;
}

/// To one of eight counts between two powers of 2.
std::int64_t round_rows(std::int64_t rows) {
  const auto step = static_cast<std::int64_t>(
      std::max<std::uint64_t>(std::bit_floor<std::uint64_t>(rows) / 8, 1));
  return (rows + step - 1) / step * step;
}

/// Gives each slot the room that it had, or once it outgrows that, some more than it needs.
void keep_in_place(std::vector<std::size_t>& slots, std::vector<std::size_t>& before,
                   std::size_t most) {
  before.resize(slots.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (slots[i] > before[i]) before[i] = slots[i] + slots[i] / 4;
  }
  if (std::reduce(before.begin(), before.end()) <= most) {
    slots = before;
  } else {
    before.clear();
  }
}

}  // namespace

StreamExecutor::StreamExecutor(const PlaitHost& host, const Plan& plan, ThreadPool threads,
                               const StreamSharing* sharing)
    : host_(host),
      plan_(plan),
      lent_(threads),
      pool_{.size = sizeof(PlaitThreadPool),
            .threads = threads.size(),
            .context = this,
            .run =
                [](void* self, std::int64_t count, void (*task)(void*, std::int64_t, std::int32_t),
                   void* arg) {
                  const PlaitThreadPool* lent =
                      static_cast<const StreamExecutor*>(self)->lent_.get();
                  if (lent != nullptr) return lent->run(lent->context, count, task, arg);
                  for (std::int64_t index = 0; index < count; ++index) task(arg, index, 0);
                },
            .cancelled = [](void* self) -> std::int32_t {
              return std::ranges::none_of(static_cast<const StreamExecutor*>(self)->launched_,
                                          &Member::is_wanted)
                         ? 1
                         : 0;
            }},
      workspace_(ThreadPool(&pool_)),
      arena_(plan.device) {
  if (sharing == nullptr) return;
  sharing_ = *sharing;
  *sharing->release = {this, [](void* stream) noexcept {
                         auto& self = *static_cast<StreamExecutor*>(stream);
                         self.arena_.release();
                         self.workspace_.release();
                         self.earlier_slot_bytes_ = {};
                       }};
}

void StreamExecutor::run(std::span<const PlaitMember* const> group,
                         const PlaitTracer* tracer) noexcept {
  tracer_ = tracer;
  member_count_ = 0;
  has_device_tensors_ = false;
  for (const PlaitMember* request : group) {
    try {
      admit(*request);
    } catch (...) {
      report(host_, request->status, base::current_fault());
    }
  }
  running_count_ = member_count_;
  try {
    if (member_count_ > 0) run_group();
  } catch (...) {
    if (Queue* queue = workspace_.queue()) queue->abandon();
    const base::Fault fault = base::current_fault();
    for (Member& member : members()) fail(member, fault);
  }
  arena_.trim();
  workspace_.trim();
}

void StreamExecutor::run_group() {
  lay_out();
  // Made this late, so that a stream which is never used takes nothing of the device.
  if (plan_.device != nullptr && workspace_.queue() == nullptr)
    workspace_.set_queue(plan_.device->create_queue());
  Queue* queue = workspace_.queue();
  if (queue != nullptr) queue->begin(member_count_);
  if (has_device_tensors_) plan_.device->await_other_libraries();
  queued_flops_ = 0;
  copy(memory_->copies_in);
  for (std::size_t i = 0; i < plan_.steps.size() && running_count_ > 0; ++i) run_step(i);
  copy(memory_->copies_out);
  if (queue != nullptr) queue->finish();
  for (std::size_t i = 0; queue != nullptr && i < member_count_; ++i) {
    if (const auto fault = queue->fault_of(i))
      fail(members_[i], in_step(fault->step, fault->cause));
  }
  for (Member& member : members()) finish(member);
}

void StreamExecutor::admit(const PlaitMember& request) {
  if (members_.size() == member_count_) members_.emplace_back();
  Member& member = members_[member_count_];
  member.registers.resize(plan_.dims.size());
  member.offsets.resize(plan_.dims.size());
  plan_.dims.evaluate({request.symbols, plan_.symbol_count}, member.registers);
  member.inputs.assign(request.inputs, request.inputs + plan_.input_count);
  member.outputs.assign(request.outputs, request.outputs + plan_.output_count);
  if (plan_.device != nullptr) check_addresses(member);
  member.request = &request;
  member.running = true;
  ++member_count_;
}

void StreamExecutor::check_addresses(const Member& member) {
  const auto check = [&](const PlaitBuffer& buffer, const Place& place) {
    const std::size_t bytes = member.registers[place.bytes];
    if (buffer.memory == PLAIT_MEMORY_HOST || bytes == 0) return;
    plan_.device->check_address(address_of(buffer), bytes);
    has_device_tensors_ = true;
  };
  for (const auto& [to, from] : plan_.lone.copies_in) check(member.inputs[from.index], from);
  for (const auto& [to, from] : plan_.lone.copies_out) check(member.outputs[to.index], to);
}

void StreamExecutor::lay_out() {
  memory_ = member_count_ > 1 ? &plan_.woven : &plan_.lone;
  totals_.resize(plan_.dims.size());
  for (const int size : plan_.sizes) {
    std::size_t total = 0;
    for (Member& member : members()) {
      member.offsets[size] = total;
      total = add_bytes(total, member.registers[size]);
    }
    totals_[size] = total;
  }
  slot_bytes_.clear();
  for (const std::vector<int>& slot : memory_->slots) {
    std::size_t& largest = slot_bytes_.emplace_back();
    for (const int size : slot) largest = std::max(largest, totals_[size]);
    if (plan_.replays && member_count_ > 1) largest += largest / 8;
  }
  cache_stays_.clear();
  for (const auto& [port, slot] : memory_->caches) {
    cache_stays_.push_back(is_on_device(port));
    if (!cache_stays_.back()) slot_bytes_[slot] = std::max(slot_bytes_[slot], totals_[port.bytes]);
  }
  if (plan_.replays)
    keep_in_place(slot_bytes_, earlier_slot_bytes_[member_count_ > 1 ? 1 : 0],
                  2 * plan_.group_bytes);
  place_slots();
}

void StreamExecutor::place_slots() {
  slot_starts_.clear();
  if (plan_.has_exact_buffers) {
    exact_slots_.clear();
    for (const std::size_t bytes : slot_bytes_)
      slot_starts_.push_back(exact_slots_.emplace_back(plan_.device->allocate(bytes)).get());
    return;
  }
  std::size_t end = 0;
  for (const std::size_t bytes : slot_bytes_) end = add_bytes(end, base::align_up(bytes));
  std::byte* next = arena_.reserve(end);
  for (const std::size_t bytes : slot_bytes_)
    slot_starts_.push_back(std::exchange(next, next + base::align_up(bytes)));
}

bool StreamExecutor::is_on_device(const Place& port) {
  return std::ranges::all_of(members(), [&](const Member& member) {
    const PlaitBuffer& buffer = member.inputs[port.index];
    // A vendor's routine may rely on the arena's alignment.
    return buffer.memory != PLAIT_MEMORY_HOST &&
           reinterpret_cast<std::uintptr_t>(address_of(buffer)) % base::kAlignment == 0;
  });
}

const Place& StreamExecutor::actual(const Place& place) const {
  return place.cache >= 0 && cache_stays_[place.cache] ? memory_->caches[place.cache].port : place;
}

std::byte* StreamExecutor::writable(const Place& place, const Member& member) const {
  if (place.kind == Place::Kind::output) return address_of(member.outputs[place.index]);
  return slot_starts_[place.index] + member.offsets[place.bytes];
}

const std::byte* StreamExecutor::readable(const Place& place, const Member& member) const {
  if (place.kind == Place::Kind::constant) return plan_.constants[place.index].get();
  return place.kind == Place::Kind::input ? address_of(member.inputs[place.index])
                                          : writable(place, member);
}

void StreamExecutor::copy(const std::vector<Copy>& copies) {
  Queue* queue = workspace_.queue();
  if (queue != nullptr) queue->enter(plan_.steps.size(), 0);
  // In this order the members' tensors follow each other in the arena, and travel as one.
  for (const Copy& planned : copies) {
    const Place& to = actual(planned.to);
    const Place& from = actual(planned.from);
    if (to.kind == from.kind && to.index == from.index) continue;
    for (const Member& member : members()) {
      const std::size_t bytes = member.registers[from.bytes];
      if (bytes == 0 || !member.running) continue;
      std::byte* target = writable(to, member);
      const std::byte* source = readable(from, member);
      if (queue == nullptr) {
        std::memcpy(target, source, bytes);
      } else if (from.kind == Place::Kind::input &&
                 member.inputs[from.index].memory == PLAIT_MEMORY_HOST) {
        queue->upload(target, source, bytes);
      } else if (to.kind == Place::Kind::output &&
                 member.outputs[to.index].memory == PLAIT_MEMORY_HOST) {
        queue->download(target, source, bytes);
      } else {
        queue->copy(target, source, bytes);
      }
    }
  }
}

void StreamExecutor::fail_cancelled() {
  for (Member& member : members()) {
    if (member.running && !member.is_wanted())
      fail(member, {base::Code::cancelled, "the request was cancelled"});
  }
}

std::size_t StreamExecutor::count_woven(const PlannedStep& step, std::span<const Member> members) {
  if (step.is_joint) return members.size();
  if (step.woven_axes == 0 || members.size() == 1) return 1;
  if (step.row_counts.empty()) return members.size();
  const auto joins = [&](const Member& member) {
    const auto& own = member.registers;
    return std::ranges::all_of(step.alike,
                               [&](int size) { return own[size] == members[0].registers[size]; }) &&
           std::ranges::all_of(step.row_counts,
                               [&](int size) { return own[size] == own[step.rows]; });
  };
  return std::max<std::size_t>(std::ranges::find_if_not(members, joins) - members.begin(), 1);
}

void StreamExecutor::run_step(std::size_t index) {
  if (plan_.device != nullptr) {
    if (queued_flops_ > plan_.queued_flops) {
      workspace_.queue()->wait();
      queued_flops_ = 0;
    }
    for (const Member& member : members())
      queued_flops_ += static_cast<double>(member.registers[plan_.steps[index].flops]);
  }
  if (sharing_.yield != nullptr)
    pool_.threads = sharing_.yield(sharing_.context, plan_.threads_may_vary);
  fail_cancelled();
  // The rows of a member that has failed stay in a woven step: no other row depends on them.
  const PlannedStep& step = plan_.steps[index];
  for (std::span<Member> rest = members(); !rest.empty();) {
    const std::span<Member> part = rest.first(count_woven(step, rest));
    rest = rest.subspan(part.size());
    if (std::ranges::none_of(part, &Member::running)) continue;
    try {
      launch(index, part);
    } catch (...) {
      fail_cancelled();
      const base::Fault fault = in_step(index, base::current_fault());
      for (Member& member : part) fail(member, fault);
    }
  }
}

base::Fault StreamExecutor::in_step(std::size_t index, const base::Fault& cause) const {
  const PlannedStep& step = plan_.steps[index];
  const std::string where = step.node.empty() ? step.kernel_name : "node '" + step.node + "'";
  return {cause.code(), base::str(where, ": ", cause.what())};
}

void StreamExecutor::launch(std::size_t index, std::span<Member> members) {
  const PlannedStep& step = plan_.steps[index];
  const Member& first = members[0];
  launched_ = members;
  std::int64_t rows = 0;
  for (const Member& member : members) rows += member.registers[step.rows];
  // The added rows hold whatever their slots did, and no other row depends on them.
  if (plan_.replays && step.row_counts.empty()) rows = round_rows(rows);

  const std::span<const Member> bound = step.is_joint ? members : members.first(1);
  const std::size_t inputs = step.inputs.size() * bound.size();
  const std::size_t outputs = step.outputs.size() * bound.size();
  numbers_.resize(
      std::max(numbers_.size(), (inputs + outputs) * ir::kMaxRank + step.scalars.size()));
  extents_.resize(inputs + outputs);
  input_data_.clear();
  output_data_.clear();
  std::int64_t* next_number = numbers_.data();
  const auto evaluate = [&](const std::vector<int>& dims, const Member& member) {
    const std::span values(std::exchange(next_number, next_number + dims.size()), dims.size());
    for (std::size_t i = 0; i < dims.size(); ++i) values[i] = member.registers[dims[i]];
    return values;
  };
  const auto bind = [&](const Operand& operand, const Member& member,
                        std::size_t position) -> const Place& {
    const Place& place = actual(memory_->places[operand.value]);
    const std::span<std::int64_t> extents = evaluate(operand.shape, member);
    if (members.size() > bound.size() && place.kind != Place::Kind::constant) {
      std::fill_n(extents.begin(), step.woven_axes, 1);
      extents[0] = rows;
    }
    extents_[position] = extents;
    return place;
  };
  for (const Member& member : bound) {
    for (const Operand& input : step.inputs)
      input_data_.push_back(readable(bind(input, member, input_data_.size()), member));
    for (const Operand& output : step.outputs)
      output_data_.push_back(writable(bind(output, member, inputs + output_data_.size()), member));
  }

  const Shapes shapes{std::span(extents_).first(inputs), std::span(extents_).last(outputs),
                      evaluate(step.scalars, first)};
  const auto is_empty = [](Extents extents) {
    return std::ranges::find(extents, 0) != extents.end();
  };
  if (std::ranges::all_of(shapes.outputs, is_empty)) return;

  Queue* queue = workspace_.queue();
  if (queue != nullptr) queue->enter(index, &first - members_.data());
  if (queue != nullptr && tracer_ != nullptr) queue->wait();
  const Clock::time_point start = tracer_ != nullptr ? Clock::now() : Clock::time_point();
  step.kernel.launch(shapes, {input_data_, output_data_}, workspace_);
  if (tracer_ == nullptr) return;
  if (queue != nullptr) queue->wait();
  const std::chrono::nanoseconds elapsed = Clock::now() - start;
  double flops = 0;
  for (const Member& member : members) flops += static_cast<double>(member.registers[step.flops]);
  tracer_->step(tracer_->context, index, elapsed.count(), flops);
}

void StreamExecutor::finish(Member& member) {
  if (!member.running) return;

  member.running = false;
  host_.set_status(member.request->status, PLAIT_OK, nullptr);
}

void StreamExecutor::fail(Member& member, const base::Fault& fault) {
  if (!member.running) return;
  member.running = false;
  --running_count_;
  report(host_, member.request->status, fault);
}

}  // namespace plait::sdk
