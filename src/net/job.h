// The processes of one job, and the bytes that they pass each other. UCX carries them.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/memory.h"
#include "base/settings.h"

namespace nybble::net {

// The host's key-value store, which every process sees. A key is written once. Both throw Error.
class Store {
 public:
  virtual ~Store() = default;

  virtual void put(std::string_view key, std::string_view value) = 0;
  virtual std::string get(std::string_view key, std::chrono::milliseconds limit) = 0;
};

// Names a stream of messages from one process to another, within a meeting.
struct Tag {
  int64_t from;
  int64_t to;
  int64_t channel;

  auto operator<=>(const Tag&) const = default;
};

// Some processes do one thing together, such as one call of a program.
struct Agenda {
  // The same on each of them, and never used again. The numbers of a series rise, perhaps with
  // gaps, in the order in which a process calls meet().
  uint64_t series;
  uint64_t number;
  std::span<const int64_t> processes;  // Ascending, with this one among them.
  uint64_t program;                    // If two differ in this, the meeting fails.
  std::string_view name;               // Of the program, for messages.
};

// Called every 100 ms or so during a wait, with no lock held. It ends the wait by throwing.
using Patience = FunctionRef<void()>;

// This process's part in a meeting. Any threads may use it at once. A failure, here or elsewhere,
// is an Error that names the process at fault, and every other member learns of it.
class Meeting {
 public:
  // Abandons the meeting, unless it is finished.
  virtual ~Meeting() = default;

  // Never waits. The bytes are held, not copied, until they have left. They travel whether or not
  // the other process has come to the meeting, and while both are busy with other work.
  virtual void send(int64_t process, const Tag& tag, Memory bytes) = 0;
  // The next message with that tag, in the order of sending. Any other size is an error.
  virtual Memory receive(int64_t process, const Tag& tag, int64_t bytes, Patience patience) = 0;
  // Returns once nothing that was sent is held any more.
  virtual void finish(Patience patience) = 0;
  // The others fail with this reason. Only the first failure counts.
  virtual void abandon(std::string_view reason) noexcept = 0;
};

class Job {
 public:
  // Waits for the others. Each leaves a `card` of a few bytes for all to read. The store is not
  // used afterwards.
  static std::shared_ptr<Job> join(int64_t process, int64_t processes, Store& store,
                                   std::string_view card, const Settings& settings);
  virtual ~Job() = default;

  virtual const std::string& card(int64_t process) const = 0;
  // Never waits. The meeting keeps the job alive.
  virtual std::unique_ptr<Meeting> meet(const Agenda& agenda) = 0;
};

}  // namespace nybble::net
