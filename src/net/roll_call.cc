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
#include "base/os/whereabouts.h"
#include "net/message.h"

namespace nybble::net {
namespace {

using Clock = std::chrono::steady_clock;
using Fields = std::vector<std::string>;

// Ample for reading a key that is there.
constexpr std::chrono::milliseconds kGlance{500};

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
  if (!packed.empty() || fields.size() < least)
    fail(ErrorCode::DataLoss, "what process {} left in the store is malformed", author);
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

Wire::Options greet(const RollCall& call, std::string_view card, Roster& roster) {
  enum { kVersion, kProcesses, kMachine, kEngine, kSecret, kCard, kFields };
  std::string secret(call.process == 0 ? sizeof(Secret) : 0, '\0');
  os::fill_with_random(std::as_writable_bytes(std::span(secret)));
  const Fields own = {std::to_string(kProtocolVersion),
                      std::to_string(call.processes),
                      os::loopback_identity(),
                      host_has_own_engine() ? "host" : "carried",
                      secret,
                      std::string(card)};

  Wire::Options options{.loopback_only = !own[kMachine].empty()};
  bool has_gates = true;
  for (const std::string& entry : call.swap("greeting", own)) {
    const int64_t other = std::ssize(roster.cards);
    if (const std::string version = unpack(entry, 1, other)[kVersion]; version != own[kVersion]) {
      fail(ErrorCode::FailedPrecondition,
           "process {} speaks version {} of Nybble's protocol, and process {} version {}", other,
           plain_text(version, 16), call.process, kProtocolVersion);
    }
    Fields fields = unpack(entry, kFields, other);
    require(fields[kProcesses] == own[kProcesses],
            "process {} counts {} processes, and process {} counts {}", other,
            plain_text(fields[kProcesses], 16), call.process, call.processes);
    options.loopback_only &= fields[kMachine] == own[kMachine];
    has_gates &= fields[kEngine] == "carried";
    if (other == 0) secret = fields[kSecret];
    roster.cards.push_back(std::move(fields[kCard]));
  }
  if (std::ssize(roster.cards) != call.processes || secret.size() != sizeof(Secret))
    fail(ErrorCode::DataLoss, "what process 0 left in the store is malformed");
  std::memcpy(&roster.secret, secret.data(), sizeof(Secret));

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
  if (std::ssize(roster.addresses) != call.processes)
    fail(ErrorCode::DataLoss, "what process 0 left in the store is malformed");
}

}  // namespace

Roster call_roll(int64_t process, int64_t processes, Store& store, std::string_view card,
                 std::chrono::seconds limit) {
  require(0 <= process && process < processes, "a job of {} processes has no process {}", processes,
          process);
  const RollCall call{process, processes, store, limit};
  Roster roster{};
  swap_addresses(call, greet(call, card, roster), roster);
  return roster;
}

}  // namespace nybble::net
