// scaling PROGRAM ARGUMENTS CORES:GB_PER_SECOND...
// ARGUMENTS holds the bytes of each argument in turn. bench_scaling.py reads the JSON that results.
#include <cstdio>
#include <deque>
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

constexpr int kRounds = 7;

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

std::string predict(const Trace& trace, const Model& model) {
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

class Measurement {
 public:
  Measurement(const ir::Region& graph, int threads)
      : executable_(graph, {.threads = threads, .tier = Tier::Native}), pool_(threads) {}

  void run(const std::vector<Memory>& arguments) {
    const Clock::time_point start = Clock::now();
    executable_.run(arguments, pool_);
    times_.push_back(seconds_since(start));
  }
  double seconds() const { return median(times_); }

 private:
  runtime::Executable executable_;
  ThreadPool pool_;
  std::vector<double> times_;
};

void report(std::span<char*> words) {
  require(words.size() >= 3, "usage: scaling PROGRAM ARGUMENTS CORES:GB_PER_SECOND...");
  const ir::Region graph = reader::read_program(read_file(words[0])).main;
  const std::vector<Memory> arguments = split_arguments(*graph, read_file(words[1]));
  const HandOffs hand_offs = measure_hand_offs();
  std::vector<Model> models;
  std::deque<Recording> recordings;
  for (const std::string word : words.subspan(2)) {
    models.push_back(
        {std::stoi(word), 1e9 * std::stod(word.substr(word.find(':') + 1)), hand_offs});
    recordings.emplace_back(graph, models.back().cores);
  }
  // All take turns, since the machine's speed drifts.
  Measurement one(graph, 1);
  Measurement two(graph, 2);
  for (int round = 0; round < kRounds; ++round) {
    one.run(arguments);
    two.run(arguments);
    for (Recording& recording : recordings) recording.run(arguments);
  }
  const std::string predictions = joined(sequence(std::ssize(models)), ", ", [&](int64_t i) {
    return predict(recordings[i].trace(), models[i]);
  });
  fmt::print(R"({{"line": {}, "wake": {}, "one": {}, "two": {}, "predictions": [{}]}})",
             hand_offs.line, hand_offs.wake, one.seconds(), two.seconds(), predictions);
}

}  // namespace
}  // namespace nybble::scaling

int main(int argc, char** argv) try {
  nybble::scaling::report({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "scaling: %s\n", error.what());
  return 1;
}
