#include "net/processes.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <numeric>
#include <thread>

#include "base/error.h"

namespace nybble::net {
namespace {

using namespace std::chrono_literals;

constexpr int kSecondsUntilHung = 120;

std::string contents(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::filesystem::path output_of(const std::filesystem::path& folder, int64_t process) {
  return folder / fmt::format("output{}", process);
}

[[noreturn]] void be_process(Process process, const std::filesystem::path& folder,
                             const std::function<void(Process&)>& body) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(kSecondsUntilHung);
  const int output = open(output_of(folder, process.index).c_str(), O_WRONLY | O_CREAT, 0600);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  process.store.put(fmt::format("pid{}", process.index), std::to_string(getpid()));
  try {
    body(process);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  std::exit(0);  // With the job open, unless the body has destroyed it.
}

}  // namespace

void FolderStore::put(std::string_view key, std::string_view value) {
  const std::filesystem::path path = path_of(key);
  if (exists(path)) fail(ErrorCode::AlreadyExists, "{} is written twice", key);
  const std::string draft = path.string() + ".draft";
  std::ofstream(draft) << value;
  std::filesystem::rename(draft, path);
}

std::string FolderStore::get(std::string_view key, std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!exists(path_of(key))) {
    if (std::chrono::steady_clock::now() > deadline)
      fail(ErrorCode::DeadlineExceeded, "nobody wrote {}", key);
    std::this_thread::sleep_for(1ms);
  }
  return contents(path_of(key));
}

std::filesystem::path FolderStore::path_of(std::string_view key) const {
  std::string name(key);
  std::ranges::replace(name, '/', '-');
  return folder_ / name;
}

void Process::join() {
  job = Job::join(index, count, store, fmt::format("card {}", index), settings);
}

std::unique_ptr<Meeting> Process::meet(uint64_t number, std::vector<int64_t> members,
                                       uint64_t program, std::string_view name) const {
  if (members.empty()) {
    members.resize(count);
    std::iota(members.begin(), members.end(), 0);
  }
  return job->meet({7, number, members, program, name});
}

int Process::pid_of(int64_t process) {
  return std::stoi(store.get(fmt::format("pid{}", process), 30s));
}

void Process::await_state(int64_t process, char state) {
  const std::string path = fmt::format("/proc/{}/stat", pid_of(process));
  for (std::string stat; !(stat = contents(path)).empty() && stat[stat.rfind(')') + 2] != state;)
    std::this_thread::sleep_for(1ms);
}

void Processes::run_unjoined(int64_t count, const std::function<void(Process&)>& body,
                             const std::set<int64_t>& victims) {
  std::string folder = testing::TempDir() + "nybble-net-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  std::fflush(nullptr);
  std::vector<pid_t> children;
  for (int64_t index = 0; index < count; ++index) {
    children.push_back(fork());
    ASSERT_GE(children.back(), 0);
    if (children.back() != 0) continue;
    setenv("UCX_TLS", GetParam(), 1);
    unsetenv("UCX_NET_DEVICES");
    be_process({index, count, FolderStore(folder), settings_}, folder, body);
  }

  // A victim that dies is reaped at once, as by a launcher.
  for (size_t left = count - victims.size(); left > 0;) {
    int status = 0;
    const int64_t index = std::ranges::find(children, wait(&status)) - children.begin();
    ASSERT_LT(index, count);
    children[index] = 0;
    if (victims.contains(index)) continue;
    EXPECT_EQ(status, 0) << "process " << index;
    --left;
  }
  for (int64_t index = 0; index < count; ++index) {
    if (children[index] != 0) {
      kill(children[index], SIGKILL);
      waitpid(children[index], nullptr, 0);
    }
    const std::string output = contents(output_of(folder, index));
    EXPECT_TRUE(output.empty()) << "process " << index << " printed:\n" << output;
  }
  std::filesystem::remove_all(folder);
}

void Processes::run(int64_t count, const std::function<void(Process&)>& body,
                    const std::set<int64_t>& victims) {
  const auto joined = [&](Process& process) {
    process.join();
    body(process);
  };
  run_unjoined(count, joined, victims);
}

// Its period is a prime, so a piece in the wrong place shows.
constexpr int64_t kPeriod = 4099;

Memory pattern(int64_t bytes, uint64_t seed) {
  Memory memory = Memory::allocate(bytes);
  for (int64_t i = 0; i < std::min(bytes, kPeriod); ++i)
    memory.data()[i] = static_cast<std::byte>((seed + i * (i + 1) / 2) % 251);
  for (int64_t done = kPeriod; done < bytes; done *= 2)
    std::memcpy(memory.data() + done, memory.data(), std::min(done, bytes - done));
  return memory;
}

bool is_pattern(const Memory& memory, uint64_t seed) {
  const int64_t head = std::min(memory.size(), kPeriod);
  return std::memcmp(memory.data(), pattern(head, seed).data(), head) == 0 &&
         std::memcmp(memory.data(), memory.data() + head, memory.size() - head) == 0;
}

void swap_patterns(Meeting& meeting, int64_t self, int64_t other, int64_t bytes) {
  meeting.send(other, kTag, pattern(bytes, self));
  EXPECT_TRUE(is_pattern(meeting.receive(other, kTag, bytes, kPatient), other)) << bytes;
  meeting.finish(kPatient);
}

testing::AssertionResult fails_with(std::string_view text, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the error is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing failed";
}

}  // namespace nybble::net
