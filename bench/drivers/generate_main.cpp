// Plait's side of generation.py: one generator, put under load on command.
//
//     plait_generate_load MODEL THREADS [DEVICE]
//
// A line of standard input is `NEW PROMPT...`, where a prompt is its length and its tokens. All the
// prompts are continued at once, greedily, by NEW tokens. The answer is a line for each: its
// tokens, each followed by the seconds at which it was ready.

#include <chrono>
#include <iostream>
#include <sstream>

#include "plait/plait.h"

namespace {

using Clock = std::chrono::steady_clock;

void answer(const plait::Generator& generator, std::istringstream line) {
  std::int64_t count = 0;
  line >> count;
  std::vector<plait::Generation> running;
  std::vector<std::shared_ptr<std::vector<Clock::time_point>>> times;
  const Clock::time_point start = Clock::now();
  for (std::size_t length = 0; line >> length;) {
    std::vector<std::int64_t> prompt(length);
    for (std::int64_t& token : prompt) line >> token;
    const auto own = times.emplace_back(std::make_shared<std::vector<Clock::time_point>>());
    const auto record = [own] { own->push_back(Clock::now()); };
    // Each prompt is computed in full.
    running.push_back(generator.generate(prompt, {.max_tokens = count,
                                                  .on_ready = record,
                                                  .cache_salt = std::to_string(running.size()),
                                                  .cache_prompt = false}));
  }
  std::vector<std::vector<std::int64_t>> tokens(running.size());
  for (std::size_t i = 0; i < running.size(); ++i) {
    for (const plait::Token& token : running[i]) tokens[i].push_back(token.id);
  }
  // A later request's token comes after the last of those callbacks.
  generator.generate({0}, {.max_tokens = 1}).next();
  for (std::size_t i = 0; i < tokens.size(); ++i, std::cout << std::endl) {
    for (std::size_t j = 0; j < tokens[i].size(); ++j) {
      std::cout << tokens[i][j] << ' '
                << std::chrono::duration<double>((*times[i])[j] - start).count() << ' ';
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: plait_generate_load MODEL THREADS [DEVICE]\n";
    return 2;
  }
  try {
    const plait::Generator generator(
        plait::Core(), argv[1],
        {.compile = {.device = argc > 3 ? argv[3] : "cpu", .threads = std::stoi(argv[2])}});
    for (std::string line; std::getline(std::cin, line);)
      answer(generator, std::istringstream(line));
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
