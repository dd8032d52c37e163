#include "runtime/conform/watch.h"

#include <deque>

#include "runtime/conform/guarded_buffer.h"
#include "runtime/conform/watched_program.h"
#include "runtime/process/status.h"

namespace plait::conform {
namespace {

using Program = WatchedProgram;

struct Stream {
  const Program& program;
  PlaitStream* real;
};

Watch& watch_of(PlaitDevice* device) { return *reinterpret_cast<Watch*>(device); }
const Program& program_of(const PlaitProgram* program) {
  return *reinterpret_cast<const Program*>(program);
}

void report(const base::Fault& fault, PlaitStatus& status) {
  status = {static_cast<std::int32_t>(fault.code()), fault.what()};
}

void claim(PlaitClaimArgs* args) {
  const core::Device& device = *watch_of(args->device).real;
  args->device = device.handle();
  device.plugin().claim(args);
}

void compile(PlaitCompileArgs* args) {
  try {
    args->program = reinterpret_cast<PlaitProgram*>(
        std::make_unique<Program>(watch_of(args->device), *args).release());
  } catch (const base::Fault& fault) {
    report(fault, *args->status);
  }
}

void release_program(PlaitProgram* handle) {
  const std::unique_ptr<Program> program(reinterpret_cast<Program*>(handle));
}

void describe(PlaitDescribeArgs* args) {
  const Program& program = program_of(args->program);
  args->program = program.real.get();
  if (program.plugin.describe != nullptr) program.plugin.describe(args);
}

void weigh(PlaitWeighArgs* args) {
  const Program& program = program_of(args->program);
  args->program = program.real.get();
  if (program.plugin.weigh != nullptr) program.plugin.weigh(args);
  if (args->load == 0) args->load = 1.0 / 32;
}

void create_stream(PlaitCreateStreamArgs* args) {
  const Program& program = program_of(args->program);
  args->program = program.real.get();
  // So that kernels always cut their work for all of the threads.
  args->next = nullptr;
  program.plugin.create_stream(args);
  if (args->status->code != PLAIT_OK) return;
  args->stream =
      reinterpret_cast<PlaitStream*>(std::make_unique<Stream>(program, args->stream).release());
}

void release_stream(PlaitStream* handle) {
  const std::unique_ptr<Stream> stream(reinterpret_cast<Stream*>(handle));
  stream->program.plugin.release_stream(stream->real);
}

/// A request with guarded buffers.
class Member {
 public:
  Member(const Program& program, const PlaitMember& given) : shown_(given) {
    std::vector<std::int64_t> registers(program.dims.size());
    program.dims.evaluate({given.symbols, program.symbol_count}, registers);
    const Watch& watch = program.watch;
    const bool on_device = watch.in_device_memory || watch.real->memory() == PLAIT_MEMORY_DEVICE;
    const auto guard = [&](const auto& ports, const PlaitBuffer* buffer, GuardedBuffer::Role role) {
      for (const auto [element_size, count] : ports) {
        const std::span original(static_cast<std::byte*>(buffer++->handle),
                                 element_size * registers[count]);
        guarded_.emplace_back(original, element_size, role, on_device ? watch.real : nullptr);
        buffers_.push_back(guarded_.back().get());
      }
    };
    guard(program.inputs, given.inputs, GuardedBuffer::Role::input);
    guard(program.outputs, given.outputs, GuardedBuffer::Role::output);
    shown_.inputs = buffers_.data();
    shown_.outputs = buffers_.data() + program.inputs.size();
  }

  const PlaitMember* shown() const { return &shown_; }

  void finish() {
    const std::ptrdiff_t inputs = shown_.outputs - shown_.inputs;
    for (std::ptrdiff_t i = 0; i < std::ssize(guarded_); ++i) {
      if (const auto where = guarded_[i].finish()) {
        *shown_.status = {PLAIT_INTERNAL,
                          base::str("it wrote ", *where, i < inputs ? " input " : " output ",
                                    i < inputs ? i : i - inputs)};
      }
    }
  }

 private:
  PlaitMember shown_;
  std::deque<GuardedBuffer> guarded_;
  std::vector<PlaitBuffer> buffers_;
};

void submit_guarded(const Stream& stream, const PlaitSubmitArgs& given) {
  Watch& watch = stream.program.watch;
  std::deque<Member> members;
  std::vector<const PlaitMember*> shown;
  for (const PlaitMember* member : std::span(given.members, given.member_count))
    shown.push_back(members.emplace_back(stream.program, *member).shown());
  const PlaitTracer tracer{sizeof(PlaitTracer), &watch,
                           [](void* context, std::size_t, std::int64_t, double) {
                             static_cast<Watch*>(context)->on_step();
                           }};
  PlaitSubmitArgs args = given;
  args.stream = stream.real;
  args.members = shown.data();
  if (watch.on_step) args.tracer = &tracer;
  if (watch.on_submit) watch.on_submit();
  const std::int64_t number = ++watch.submits;
  stream.program.plugin.submit(&args);
  if (watch.submits != number) ++watch.overlaps;
  for (Member& member : members) member.finish();
}

void submit(PlaitSubmitArgs* args) {
  try {
    submit_guarded(*reinterpret_cast<const Stream*>(args->stream), *args);
  } catch (const base::Fault& fault) {
    for (const PlaitMember* member : std::span(args->members, args->member_count))
      report(fault, *member->status);
  }
}

constexpr PlaitPlugin kProxy{
    .size = sizeof(PlaitPlugin),
    .abi_version = PLAIT_ABI_VERSION,
    .release_device = [](PlaitDevice*) {},
    .claim = claim,
    .compile = compile,
    .release_program = release_program,
    .create_stream = create_stream,
    .release_stream = release_stream,
    .submit = submit,
    .describe = describe,
    .weigh = weigh,
};

}  // namespace

Watch::Watch(std::shared_ptr<const core::Device> device)
    : real(std::move(device)),
      proxy_(std::make_shared<const core::Device>(kProxy, real->name(),
                                                  reinterpret_cast<PlaitDevice*>(this))) {}

}  // namespace plait::conform
