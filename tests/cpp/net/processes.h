// Jobs of real processes, forked from the test, which itself never joins one.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "net/job.h"

namespace nybble::net {

// A file for each key.
class FolderStore : public Store {
 public:
  explicit FolderStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void put(std::string_view key, std::string_view value) override;
  std::string get(std::string_view key, std::chrono::milliseconds limit) override;

 private:
  std::filesystem::path path_of(std::string_view key) const;

  std::filesystem::path folder_;
};

struct Process {
  int64_t index;
  int64_t count;
  FolderStore store;
  Settings settings;
  std::shared_ptr<Job> job;

  void join();
  // With all the processes, unless some are named.
  std::unique_ptr<Meeting> meet(uint64_t number, std::vector<int64_t> members = {},
                                uint64_t program = 1, std::string_view name = "jit_f") const;

  // Processes order their steps through the store.
  void announce(std::string_view event) { store.put(event, ""); }
  void await(std::string_view event) { store.get(event, std::chrono::seconds(30)); }
  int pid_of(int64_t process);
  void await_state(int64_t process, char state);
};

// The parameter is UCX_TLS.
class Processes : public testing::TestWithParam<const char*> {
 protected:
  // Each process must print nothing, fail no expectation and exit by itself, unless it is a victim,
  // which is killed at the end.
  void run_unjoined(int64_t count, const std::function<void(Process&)>& body,
                    const std::set<int64_t>& victims = {});
  void run(int64_t count, const std::function<void(Process&)>& body,
           const std::set<int64_t>& victims = {});

  Settings settings_{.peer_timeout = 20, .collective_timeout = 20};
};

#define OVER_TRANSPORTS(suite, ...)                               \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return std::string(test.param); })

inline constexpr auto kPatient = [] {};
inline constexpr Tag kTag{0, 1, 0};

Memory pattern(int64_t bytes, uint64_t seed);
bool is_pattern(const Memory& memory, uint64_t seed);
void swap_patterns(Meeting& meeting, int64_t self, int64_t other, int64_t bytes);

testing::AssertionResult fails_with(std::string_view text, const std::function<void()>& action);

}  // namespace nybble::net
