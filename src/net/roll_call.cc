#include "net/roll_call.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/os/entropy.h"
#include "base/os/fork.h"
#include "base/os/threads.h"
#include "base/os/whereabouts.h"
#include "net/message.h"

namespace nybble::net {
namespace {

using Clock = std::chrono::steady_clock;
using Fields = std::vector<std::string>;

// Ample for reading a key that is there.
constexpr std::chrono::milliseconds kGlance{500};

[[noreturn]] void malformed(int64_t author) {
  fail(ErrorCode::DataLoss, "what process {} left in the store is malformed", author);
}

// Each field is its length in digits, a colon, and its bytes. Every version must read this.
std::string pack(const Fields& fields) {
  std::string packed;
  for (const std::string& field : fields) packed += fmt::format("{}:{}", field.size(), field);
  return packed;
}

Fields unpack(std::string_view packed, size_t least, int64_t author) {
  Fields fields;
  while (!packed.empty()) {
    size_t size = 0;
    const size_t digits =
        std::from_chars(packed.data(), packed.data() + packed.size(), size).ptr - packed.data();
    if (!packed.substr(digits).starts_with(':') || size > packed.size() - digits - 1) break;
    fields.emplace_back(packed.substr(digits + 1, size));
    packed.remove_prefix(digits + 1 + size);
  }
  if (!packed.empty() || fields.size() < least) malformed(author);
  return fields;
}

// A host may create its client again, with the same store.
int64_t count_join(int64_t process, int64_t processes) {
  static ForkSafeMutex mutex;
  static std::map<std::pair<int64_t, int64_t>, int64_t> joins;
  const std::scoped_lock lock(mutex);
  return joins[{process, processes}]++;
}

struct RollCall {
  int64_t process;
  int64_t processes;
  Store& store;
  std::chrono::seconds limit;
  std::string prefix = fmt::format("nybble/join/{}", count_join(process, processes));

  // Process 0 gathers the entries, so that the store's work grows only as the job does.
  Fields swap(std::string_view round, const Fields& entry) const {
    const std::string all = fmt::format("{}/{}/all", prefix, round);
    const Clock::time_point deadline = Clock::now() + limit;
    store.put(key(round, process), pack(entry));
    if (process == 0) {
      Fields entries = gather(round, deadline);
      store.put(all, pack(entries));
      return entries;
    }
    std::string packed;
    try {
      packed = store.get(all, limit);
    } catch (const Error&) {
      return gather(round, Clock::now());  // To learn who is missing.
    }
    return unpack(packed, 1, 0);
  }

  Fields gather(std::string_view round, Clock::time_point deadline) const {
    Fields entries;
    for (int64_t other = 0; other < processes; ++other) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
      try {
        entries.push_back(store.get(key(round, other), std::max(left, kGlance)));
      } catch (const Error& error) {
        fail(error.code(), "process {} did not join the job within {} s: {}", other, limit.count(),
             error.what());
      }
    }
    return entries;
  }

  std::string key(std::string_view round, int64_t author) const {
    return fmt::format("{}/{}/{}", prefix, round, author);
  }
};

enum Greeting { kVersion, kProcesses, kLoopback, kMemory, kIds, kId, kUcx, kSecret, kCard, kEnd };

Fields own_greeting(const RollCall& call, std::string_view card) {
  Fields fields(kEnd);
  fields[kVersion] = std::to_string(kProtocolVersion);
  fields[kProcesses] = std::to_string(call.processes);
  fields[kLoopback] = os::loopback_identity();
  fields[kMemory] = os::shared_memory_identity();
  fields[kIds] = os::process_ids_identity();
  fields[kId] = std::to_string(os::process_id());
  fields[kUcx] = host_has_own_engine() ? "host" : "carried";
  fields[kSecret].resize(call.process == 0 ? sizeof(Secret) : 0);
  os::fill_with_random(std::as_writable_bytes(std::span(fields[kSecret])));
  fields[kCard] = card;
  return fields;
}

Fields read_greeting(const RollCall& call, const std::string& entry, int64_t author) {
  const std::string version = unpack(entry, 1, author)[kVersion];
  if (version != std::to_string(kProtocolVersion)) {
    fail(ErrorCode::FailedPrecondition,
         "process {} speaks version {} of Nybble's protocol, and process {} version {}", author,
         plain_text(version, 16), call.process, kProtocolVersion);
  }
  Fields fields = unpack(entry, kEnd, author);
  require(fields[kProcesses] == std::to_string(call.processes),
          "process {} counts {} processes, and process {} counts {}", author,
          plain_text(fields[kProcesses], 16), call.process, call.processes);
  if (author == 0 && fields[kSecret].size() != sizeof(Secret)) malformed(0);
  return fields;
}

Wire::Options swap_greetings(const RollCall& call, std::string_view card, Roster& roster) {
  const Fields own = own_greeting(call, card);
  Wire::Options options{.loopback_only = true};
  bool has_gates = true;
  for (const std::string& entry : call.swap("greeting", own)) {
    Fields other = read_greeting(call, entry, std::ssize(roster.cards));
    const auto shares = [&](Greeting what) {
      return !own[what].empty() && other[what] == own[what];
    };
    options.loopback_only &= shares(kLoopback);
    // UCX would pass messages through that memory, but could not wake their receiver.
    if (shares(kMemory) && !shares(kLoopback)) options.shares_memory = false;
    has_gates &= other[kUcx] == "carried";

    if (roster.cards.empty()) std::memcpy(&roster.secret, other[kSecret].data(), sizeof(Secret));
    int& id = roster.local_ids.emplace_back();
    if (shares(kLoopback) && shares(kIds))
      std::from_chars(other[kId].data(), other[kId].data() + other[kId].size(), id);
    roster.cards.push_back(std::move(other[kCard]));
  }
  if (std::ssize(roster.cards) != call.processes) malformed(0);

  if (has_gates) {
    options.gate = roster.secret;
  } else if (call.process == 0) {
    std::fputs("Nybble shares a UCX that was already loaded, whose TCP ports let anybody in.\n",
               stderr);
  }
  return options;
}

// A process that cannot open its wire says so, lest the others wait for it.
void swap_addresses(const RollCall& call, const Wire::Options& options, Roster& roster) {
  enum { kTrouble, kEngine, kGates };
  Fields own(kGates);
  try {
    roster.wire = open_wire(options);
    Wire::Address address = roster.wire->address();
    own[kEngine] = std::move(address.engine);
    own.insert(own.end(), address.gates.begin(), address.gates.end());
  } catch (const std::exception& error) {
    own[kTrouble] = error.what();
  }
  for (const std::string& entry : call.swap("address", own)) {
    const int64_t other = std::ssize(roster.addresses);
    const Fields fields = unpack(entry, kGates, other);
    if (fields[kEngine].empty()) {
      fail(ErrorCode::Unavailable, "process {} cannot join the job: {}", other,
           plain_text(fields[kTrouble], kLongestText));
    }
    roster.addresses.push_back({fields[kEngine], {fields.begin() + kGates, fields.end()}});
  }
  if (std::ssize(roster.addresses) != call.processes) malformed(0);
}

}  // namespace

Roster call_roll(int64_t process, int64_t processes, Store& store, std::string_view card,
                 std::chrono::seconds limit) {
  require(0 <= process && process < processes, "a job of {} processes has no process {}", processes,
          process);
  const RollCall call{process, processes, store, limit};
  Roster roster{};
  swap_addresses(call, swap_greetings(call, card, roster), roster);
  return roster;
}

}  // namespace nybble::net
