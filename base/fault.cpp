#include "base/fault.h"

#include <array>
#include <charconv>
#include <new>

namespace plait::base {
namespace {

// Made in advance, since a copy of it needs no memory.
const Fault kOutOfMemory(Code::out_of_memory, "out of memory");

template <class T>
void append_shortest(std::string& text, T number) {
  std::array<char, 32> digits{};
  text.append(digits.data(),
              std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

}  // namespace

void append(std::string& text, double part) { append_shortest(text, part); }
void append(std::string& text, float part) { append_shortest(text, part); }

Fault current_fault() noexcept try {
  try {
    throw;
  } catch (const Fault& fault) {
    return fault;
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  } catch (const std::exception& error) {
    return {Code::internal, error.what()};
  } catch (...) {
    return {Code::internal, "an exception that is not a std::exception"};
  }
} catch (const std::bad_alloc&) {
  return kOutOfMemory;
}

}  // namespace plait::base
