// scaling PROGRAM ARGUMENTS CORES:GB_PER_SECOND...
// ARGUMENTS holds the bytes of each argument in turn. bench_scaling.py reads the JSON that results.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <map>

#include "base/join.h"
#include "reader/reader.h"
#include "scaling/hand_offs.h"
#include "scaling/record.h"
#include "scaling/timing.h"

namespace nybble::scaling {
namespace {

constexpr int kRuns = 7;

std::string read_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "cannot read {}", path);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<Memory> split_arguments(const ir::Graph& graph, std::string_view bytes) {
  require(total_bytes(graph.parameters) == std::ssize(bytes), "the arguments have the wrong size");
  std::vector<Memory> arguments;
  for (const ir::Value parameter : graph.parameters) {
    arguments.push_back(Memory::copy_of(bytes.data(), parameter.shape().bytes()));
    bytes.remove_prefix(arguments.back().size());
  }
  return arguments;
}

std::string predict(const ir::Region& graph, const std::vector<Memory>& arguments,
                    const Model& model) {
  Settings settings{.threads = model.cores, .tier = Tier::Native, .watches_tasks = true};
  const Trace trace = record({graph, settings}, arguments, settings.machine(), kRuns);
  const Prediction prediction = replay(trace, model);
  std::map<std::string, double> by_name;
  for (size_t i = 0; i < trace.tasks.size(); ++i)
    by_name[trace.tasks[i]] += prediction.task_seconds[i];
  const auto entry = [](const auto& task) {
    return fmt::format(R"("{}": {})", task.first, task.second);
  };
  return fmt::format(R"({{"seconds": {}, "busy": {}, "memory": {}, "tasks": {{{}}}}})",
                     prediction.seconds, prediction.busy_seconds, prediction.memory_seconds,
                     joined(by_name, ", ", entry));
}

double measure(const ir::Region& graph, const std::vector<Memory>& arguments, int threads) {
  const runtime::Executable executable(graph, {.threads = threads, .tier = Tier::Native});
  ThreadPool pool(threads);
  return median_of(kRuns, [&] {
    const Clock::time_point start = Clock::now();
    executable.run(arguments, pool);
    return seconds_since(start);
  });
}

void report(std::span<char*> words) {
  require(words.size() >= 3, "usage: scaling PROGRAM ARGUMENTS CORES:GB_PER_SECOND...");
  const ir::Region graph = reader::read_program(read_file(words[0])).main;
  const std::vector<Memory> arguments = split_arguments(*graph, read_file(words[1]));
  const HandOffs hand_offs = measure_hand_offs();
  const double one = measure(graph, arguments, 1);
  const double two = measure(graph, arguments, 2);
  const std::string predictions = joined(words.subspan(2), ", ", [&](const std::string& word) {
    const double gigabytes = std::stod(word.substr(word.find(':') + 1));
    return predict(graph, arguments, {std::stoi(word), 1e9 * gigabytes, hand_offs});
  });
  fmt::print(R"({{"line": {}, "wake": {}, "one": {}, "two": {}, "predictions": [{}]}})",
             hand_offs.line, hand_offs.wake, one, two, predictions);
}

}  // namespace
}  // namespace nybble::scaling

int main(int argc, char** argv) try {
  nybble::scaling::report({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "scaling: %s\n", error.what());
  return 1;
}
