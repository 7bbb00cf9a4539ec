// How the processes of a job find each other, through the store.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "net/job.h"
#include "net/wire.h"

namespace nybble::net {

struct Roster {
  Secret secret;
  std::vector<std::string> cards;
  std::vector<int> local_ids;  // The system's, or 0 for a process that is elsewhere.
  std::vector<Wire::Address> addresses;
  std::unique_ptr<Wire> wire;
};

Roster call_roll(int64_t process, int64_t processes, Store& store, std::string_view card,
                 std::chrono::seconds limit);

}  // namespace nybble::net
