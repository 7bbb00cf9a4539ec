#include "net/processes.h"

namespace nybble::net {
namespace {

using Joining = Processes;
OVER_TRANSPORTS(Joining, "all");

TEST_P(Joining, NamesTheAbsent) {
  settings_.collective_timeout = 1;
  run_unjoined(3, [](Process& self) {
    if (self.index == 1) return;
    EXPECT_TRUE(fails_with("process 1 did not join the job within 1 s", [&] { self.join(); }));
  });
}

TEST_P(Joining, WorksAgainWithTheSameStore) {
  run(2, [](Process& self) {
    const std::shared_ptr<Job> first = self.job;
    self.join();
    swap_patterns(*self.meet(0), self.index, 1 - self.index, 8);
    self.job = first;
    swap_patterns(*self.meet(0), self.index, 1 - self.index, 16);
  });
}

TEST_P(Joining, RefusesAnotherVersionOrJunk) {
  const auto refuses = [&](const char* entry, const char* text) {
    run_unjoined(3, [&](Process& self) {
      if (self.index == 2) return self.store.put("nybble/join/0/greeting/2", entry);
      EXPECT_TRUE(fails_with(text, [&] { self.join(); }));
    });
  };
  refuses("2:99", "process 2 speaks version 99");
  refuses("99999999999999999999999:x", "what process 2 left in the store is malformed");
}

TEST_P(Joining, NamesAProcessWhoseEngineDoesNotStart) {
  run_unjoined(2, [](Process& self) {
    if (self.index == 1) setenv("UCX_TLS", "none", 1);
    EXPECT_TRUE(fails_with("process 1 cannot join the job: UCX cannot", [&] { self.join(); }));
  });
}

}  // namespace
}  // namespace nybble::net
