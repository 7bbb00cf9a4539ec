#include <unistd.h>

#include <csignal>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "net/processes.h"

namespace nybble::net {
namespace {

using namespace std::chrono_literals;

using Loss = Processes;
OVER_TRANSPORTS(Loss, "sm", "tcp");
using Handshake = Processes;
OVER_TRANSPORTS(Handshake, "tcp");
// Nothing here depends on the transport.
using Fault = Processes;
OVER_TRANSPORTS(Fault, "sm");

void expect_receive_fails(Meeting& meeting, int64_t from, std::string_view text) {
  EXPECT_TRUE(fails_with(text, [&] { meeting.receive(from, kTag, 8, kPatient); }));
}

// So that nobody's exit is what the others notice.
void leave_together(Process& self) {
  self.announce(fmt::format("done{}", self.index));
  for (int64_t other = 0; other < self.count; ++other) self.await(fmt::format("done{}", other));
}

TEST_P(Loss, OfAProcessKilledInMidTransferIsNamedByAll) {
  constexpr int64_t kBytes = 64 << 20;
  const auto body = [](Process& self) {
    const auto meeting = self.meet(0);
    if (self.index == 2) {
      const Memory bytes = pattern(kBytes, 0);
      meeting->receive(0, kTag, 0, kPatient);
      meeting->send(0, kTag, bytes);
      raise(SIGKILL);
    }
    if (self.index == 0) {
      meeting->send(2, kTag, {});
      EXPECT_TRUE(fails_with("process 2 ", [&] {
        for (;;) EXPECT_TRUE(is_pattern(meeting->receive(2, kTag, kBytes, kPatient), 0));
      }));
    } else {
      expect_receive_fails(*meeting, 0, "process 2 ");
    }
    swap_patterns(*self.meet(1, {0, 1}), self.index, 1 - self.index, 1 << 20);
    expect_receive_fails(*self.meet(2, {self.index, 2}), 2, "process 2 ");
  };
  run(3, body, {2});
}

TEST_P(Handshake, CutShortByDeathAbortsNobody) {
  for (int round = 0; round < 6; ++round) {
    const auto body = [round](Process& self) {
      const auto meeting = self.meet(0);
      const auto send_to_all = [&] {
        for (int64_t other = 0; other < self.count; ++other) {
          if (other != self.index) meeting->send(other, {0, 0, 1}, pattern(4 << 20, 0));
        }
      };
      if (self.index == 2) {
        send_to_all();
        std::this_thread::sleep_for(round * round * 100us);
        raise(SIGKILL);
      }
      EXPECT_TRUE(fails_with("process 2 ", [&] {
        send_to_all();
        meeting->receive(2, kTag, 8, kPatient);
      }));
    };
    run(3, body, {2});
  }
}

TEST_P(Loss, OfAReceiverFailsTheSender) {
  const auto body = [](Process& self) {
    swap_patterns(*self.meet(0), self.index, 1 - self.index, 8);
    if (self.index == 1) {
      self.await("connected");
      raise(SIGSTOP);
    }
    self.announce("connected");
    self.await_state(1, 'T');
    const Memory bytes = pattern(1 << 20, 0);
    const auto meeting = self.meet(1);
    meeting->send(1, kTag, bytes);
    kill(self.pid_of(1), SIGKILL);
    EXPECT_TRUE(fails_with("process 1 has ended", [&] { meeting->finish(kPatient); }));
  };
  run(2, body, {1});
}

TEST_P(Loss, OfAStoppedProcessIsNamedAndItGetsNoWrongBytesOnWaking) {
  settings_.peer_timeout = 1;
  run(3, [](Process& self) {
    if (self.index != 1) swap_patterns(*self.meet(0, {0, 2}), self.index, 2 - self.index, 8);
    const auto meeting = self.meet(1);
    if (self.index == 2) {
      self.await("connected");
      raise(SIGSTOP);
      std::once_flag once;
      const auto looked = [&] { std::call_once(once, [&] { self.announce("looked"); }); };
      const auto take = [&] {
        for (;;) EXPECT_TRUE(is_pattern(meeting->receive(0, kTag, 1 << 20, looked), 5));
      };
      EXPECT_TRUE(fails_with("process ", take));
      looked();
    } else if (self.index == 0) {
      self.announce("connected");
      self.await_state(2, 'T');
      const Memory bytes = pattern(1 << 20, 5);
      meeting->send(2, kTag, bytes);
      for (int i = 0; i < 200; ++i) meeting->send(2, {0, 0, 1}, pattern(8, 0));  // Fills its queue.
      EXPECT_TRUE(
          fails_with("process 2 did not answer for 1 s", [&] { meeting->finish(kPatient); }));
      swap_patterns(*self.meet(2, {0, 1}), 0, 1, 1 << 20);
      if (bytes.can_overwrite()) std::fill_n(bytes.data(), bytes.size(), std::byte{});
      kill(self.pid_of(2), SIGCONT);
      self.await("looked");
    } else {
      expect_receive_fails(*meeting, 0, "process 2 did not answer for 1 s");
      swap_patterns(*self.meet(2, {0, 1}), 1, 0, 1 << 20);
    }
  });
}

TEST_P(Fault, IsNotFoundInOthersAfterOurOwnStop) {
  settings_.peer_timeout = 1;
  settings_.collective_timeout = 1;
  run(2, [](Process& self) {
    const auto meeting = self.meet(0);
    if (self.index == 0) {
      bool has_stopped = false;
      const auto stop_once = [&] {
        if (!std::exchange(has_stopped, true)) raise(SIGSTOP);
      };
      meeting->receive(1, kTag, 0, stop_once);
    } else {
      self.await_state(0, 'T');
      std::this_thread::sleep_for(1100ms);
      kill(self.pid_of(0), SIGCONT);
      std::this_thread::sleep_for(20ms);
      meeting->send(0, kTag, {});
    }
    meeting->finish(kPatient);
  });
}

// 0 waits for 1, which in another meeting waits for 2, which is idle. 3 and 4 wait for each other.
TEST_P(Fault, IsTracedThroughThoseWhoWait) {
  run_unjoined(5, [](Process& self) {
    self.settings.collective_timeout = self.index % 3 == 0 ? 1 : 20;
    self.join();
    if (self.index == 0) {
      expect_receive_fails(*self.meet(1, {0, 1}), 1, "process 2 holds up the others");
      self.announce("blamed");
    } else if (self.index == 1) {
      expect_receive_fails(*self.meet(0, {1, 2}), 2, "process 2 abandoned");
    } else if (self.index == 2) {
      self.await("blamed");
      self.meet(0, {1, 2});
    } else {
      expect_receive_fails(*self.meet(0, {3, 4}), 7 - self.index, "processes wait for each other");
    }
    leave_together(self);
  });
}

TEST_P(Fault, OfDifferentProgramsReachesEveryMember) {
  run(3, [](Process& self) {
    if (self.index == 1) self.await("failed");
    const auto meeting = self.index == 2 ? self.meet(0, {}, 2, "jit_g") : self.meet(0);
    EXPECT_TRUE(fails_with("processes 0 and 2 run different programs: jit_f and jit_g", [&] {
      if (self.index == 2) meeting->send(0, {9, 9, 9}, pattern(8, 0));
      meeting->receive(self.index == 0 ? 2 : 0, kTag, 8, kPatient);
    }));
    if (self.index == 0) self.announce("failed");
    leave_together(self);
  });
}

TEST_P(Fault, OfDifferentProgramsShowsWhenBothOnlyWait) {
  run(2, [](Process& self) {
    expect_receive_fails(*self.meet(0, {}, self.index), 1 - self.index,
                         "processes 0 and 1 run different programs: both are named jit_f");
  });
}

TEST_P(Fault, OfSendingNothingOrAnotherSizeIsNamed) {
  run(2, [](Process& self) {
    if (self.index == 0) {
      expect_receive_fails(*self.meet(0), 1, "process 1 went on without sending");
      expect_receive_fails(*self.meet(1), 1, "sent 9 bytes in jit_f, where process 0 expects 8");
    } else {
      const auto meeting = self.meet(1);
      meeting->send(0, kTag, pattern(9, 0));
      expect_receive_fails(*meeting, 0, "process 1 sent 9 bytes");
    }
    leave_together(self);
  });
}

TEST_P(Fault, OfAbandoningReachesThoseWhoComeLater) {
  constexpr int kMeetings = 1100;  // More than are remembered.
  run(2, [](Process& self) {
    if (self.index == 0) {
      for (int i = 0; i < kMeetings; ++i) self.meet(i);
      const auto meeting = self.meet(kMeetings);
      meeting->abandon("no\x1b[2J\nway" + std::string(100'000, '!'));
      meeting->abandon("a second reason");
    }
    const std::vector<int64_t> both = {0, 1};
    swap_patterns(*self.job->meet({8, 0, both, 1, "other"}), self.index, 1 - self.index, 8);
    if (self.index == 1) {
      expect_receive_fails(*self.meet(0), 0, "process 0 went on");
      expect_receive_fails(*self.meet(kMeetings - 1), 0, "process 0 abandoned jit_f: it left");
      const auto meeting = self.meet(kMeetings);
      expect_receive_fails(*meeting, 0, "process 0 abandoned jit_f: no?[2J way!!!");
      expect_receive_fails(*meeting, 0, "!!!...");
    }
    leave_together(self);
  });
}

TEST_P(Fault, IsStillNamedWhenItMadeAnotherSkipAMeetingOrExit) {
  run(3, [](Process& self) {
    if (self.index == 2) {
      self.meet(0, {1, 2})->abandon("the cause");
    } else if (self.index == 1) {
      expect_receive_fails(*self.meet(0, {1, 2}), 2, "the cause");
      const auto meeting = self.meet(2, {1});
      self.await("skipped");
      meeting->abandon("the cause");
    } else {
      expect_receive_fails(*self.meet(1, {0, 1}), 1, "the cause; then process 1 went on");
      const auto meeting = self.meet(3, {0, 1});
      self.announce("skipped");
      expect_receive_fails(*meeting, 1, "the cause; then process 1 has left");
    }
  });
}

TEST_P(Fault, ThrownByPatienceEndsTheWait) {
  run(2, [](Process& self) {
    const auto meeting = self.meet(0);
    if (self.index == 0) {
      const auto impatient = [] { fail(ErrorCode::Cancelled, "interrupted"); };
      EXPECT_TRUE(fails_with("interrupted", [&] { meeting->receive(1, kTag, 8, impatient); }));
      meeting->abandon("interrupted");
    } else {
      expect_receive_fails(*meeting, 0, "process 0 abandoned jit_f: interrupted");
    }
  });
}

}  // namespace
}  // namespace nybble::net
