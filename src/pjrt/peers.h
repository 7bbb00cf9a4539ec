// A client's place among the processes of a job.
#pragma once

#include <map>
#include <memory>

#include "abi/pjrt.h"
#include "base/os/fork.h"
#include "base/shape.h"
#include "ir/devices.h"
#include "net/job.h"
#include "runtime/event.h"

namespace nybble::pjrt {

// What a program's calls have in common, for its meetings.
struct Company {
  Company(const ir::Grid& grid, const Dims& device_ids, uint64_t identity);

  Dims processes;
  uint64_t series = 0;
  uint64_t program;
};

// One call that exchanges arrays with other processes. Such calls run one after another, in the
// host's order: two that overtook each other in one process would wait for each other in the next.
class Turn {
 public:
  Turn(std::unique_ptr<net::Meeting> meeting, runtime::Event start, runtime::Event end)
      : meeting_(std::move(meeting)), start_(std::move(start)), end_(std::move(end)) {}
  ~Turn() { end_.set(); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  net::Meeting& meeting() const { return *meeting_; }
  const runtime::Event& start() const { return start_; }

 private:
  std::unique_ptr<net::Meeting> meeting_;
  runtime::Event start_;
  runtime::Event end_;
};

class Peers {
 public:
  // Null unless the options name several processes. It waits for the others.
  static std::unique_ptr<Peers> join(const PJRT_Client_Create_Args& args, const Settings& settings);
  Peers(std::shared_ptr<net::Job> job, int64_t process, int64_t processes);

  int64_t own_process() const { return own_process_; }
  // Of each process.
  const Dims& device_counts() const { return device_counts_; }

  // Calls on one set of devices are matched by their order. If this process drops its turn, as it
  // does for a call that it refuses, the others fail.
  std::unique_ptr<Turn> take_turn(const Company& company, std::string_view name);
  // For one buffer. The host numbers those alike in every process.
  std::unique_ptr<net::Meeting> meet_for_transfer(int64_t process, int64_t key, const Shape& shape);

 private:
  std::shared_ptr<net::Job> job_;
  int64_t own_process_;
  Dims device_counts_;
  ForkSafeMutex mutex_;
  std::map<uint64_t, uint64_t> calls_by_series_;
  runtime::Event last_turn_;
};

}  // namespace nybble::pjrt
