#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

namespace plait::conform {

struct Options {
  std::string device;
  /// Texts with commas between them. One that is a case's name, such as "add/broadcast/f32",
  /// selects that case, and any other the cases whose names contain it.
  std::string filter;
  /// Decides the inputs' elements.
  std::uint64_t seed = 0;
  /// Of every `parts` of those cases, runs only this one, counting from 1.
  int part = 1;
  int parts = 1;
  /// The seconds after which one step of a case counts as hung.
  int timeout = 60;
  /// A file for a report in JUnit's XML, or empty.
  std::string junit;
};

struct Counts {
  int passed = 0;
  /// The device left some or all of the case to another, which is allowed.
  int declined = 0;
  int failed = 0;
  /// Left out, because the device kept hanging or would not open.
  int not_run = 0;
  /// The cases of which the device took any part.
  int taken = 0;
};

/// Checks a device against `reference`. Prints each failure with the command that repeats it, what
/// the device declined, and the counts. Throws `plait::Error` if the device is unknown or
/// unavailable, or no case matches the filter.
///
/// Plugins are loaded only in forked processes, so call it before starting a thread or a driver.
Counts run(const Options& options, std::ostream& out);

}  // namespace plait::conform
