#include <atomic>
#include <thread>

#include "net/message.h"
#include "net/processes.h"
#include "net/wire.h"

namespace nybble::net {
namespace {

using Delivery = Processes;
OVER_TRANSPORTS(Delivery, "sm", "posix", "tcp");  // The second is shared memory without CMA.

constexpr int64_t kEager = kLargestEagerBody;

TEST_P(Delivery, KeepsTheOrderOfEachTagAtEverySize) {
  run(2, [](Process& self) {
    const std::vector<int64_t> sizes = {kPieceBytes + 1, 0, 1, kEager + 1, 8, kEager, 9000, 0};
    const int64_t other = 1 - self.index;
    const auto meeting = self.meet(0);
    for (size_t i = 0; i < sizes.size(); ++i) {
      meeting->send(other, {0, 0, 1}, pattern(sizes[i], i));
      meeting->send(other, {0, 0, 2}, pattern(4, 100 + i));
    }
    for (size_t i = 0; i < sizes.size(); ++i)
      EXPECT_TRUE(is_pattern(meeting->receive(other, {0, 0, 2}, 4, kPatient), 100 + i));
    for (size_t i = 0; i < sizes.size(); ++i) {
      const Memory bytes = meeting->receive(other, {0, 0, 1}, sizes[i], kPatient);
      EXPECT_TRUE(is_pattern(bytes, i)) << sizes[i];
      EXPECT_EQ(reinterpret_cast<uintptr_t>(bytes.data()) % 64, 0);
      EXPECT_TRUE(bytes.can_overwrite());
    }
    meeting->finish(kPatient);
  });
}

TEST_P(Delivery, JoinsEveryPairOfSeveral) {
  run(6, [](Process& self) {
    const auto meeting = self.meet(0);
    for (int64_t other = 0; other < self.count; ++other) {
      EXPECT_EQ(self.job->card(other), fmt::format("card {}", other));
      if (other != self.index) meeting->send(other, kTag, pattern(100'000, self.index));
    }
    for (int64_t other = 0; other < self.count; ++other) {
      if (other == self.index) continue;
      EXPECT_TRUE(is_pattern(meeting->receive(other, kTag, 100'000, kPatient), other));
    }
    meeting->finish(kPatient);
  });
}

TEST_P(Delivery, LetsGoOfTheBytesBeforeTheReceiverComes) {
  run(2, [](Process& self) {
    if (self.index == 1) {
      self.await("finished");
      EXPECT_TRUE(is_pattern(self.meet(0)->receive(0, kTag, 1 << 20, kPatient), 3));
      return;
    }
    const Memory bytes = pattern(1 << 20, 3);
    const auto meeting = self.meet(0);
    meeting->send(1, kTag, bytes);
    while (!bytes.can_overwrite()) std::this_thread::yield();  // With no call to drive it.
    meeting->finish(kPatient);
    self.announce("finished");
  });
}

TEST_P(Delivery, OutlivesASenderThatExits) {
  run(3, [](Process& self) {
    const std::vector<int64_t> sizes = {8, kEager, 3 << 20, 8};
    if (self.index < 2) {
      auto meeting = self.meet(0);
      for (const int64_t bytes : sizes) meeting->send(2, kTag, pattern(bytes, self.index));
      meeting->finish(kPatient);
      meeting.reset();
      if (self.index == 1) self.job.reset();
      return;
    }
    for (const int64_t sender : {0, 1}) self.await_state(sender, 'Z');
    const auto meeting = self.meet(0);
    for (const int64_t sender : {0, 1}) {
      for (const int64_t bytes : sizes)
        EXPECT_TRUE(is_pattern(meeting->receive(sender, kTag, bytes, kPatient), sender));
    }
    EXPECT_TRUE(fails_with("process 1 has", [&] { meeting->receive(1, kTag, 8, kPatient); }));
  });
}

TEST_P(Delivery, ServesManyOpenMeetingsFromSeveralThreads) {
  run(2, [](Process& self) {
    constexpr int kMeetings = 400;
    std::vector<std::unique_ptr<Meeting>> meetings(kMeetings);
    for (int i = 0; i < kMeetings; ++i) meetings[i] = self.meet(3 * i);
    std::atomic<int> next = 0;
    const auto work = [&] {
      for (int turn = 0; (turn = next++) < kMeetings;) {
        const int i = self.index == 0 ? turn : kMeetings - 1 - turn;
        if (self.index == 0) {
          meetings[i]->send(1, kTag, pattern(200 * i, i));
        } else {
          EXPECT_TRUE(is_pattern(meetings[i]->receive(0, kTag, 200 * i, kPatient), i));
        }
        meetings[i]->finish(kPatient);
      }
    };
    const std::jthread first(work);
    const std::jthread second(work);
    work();
  });
}

TEST_P(Delivery, KeepsNothingOfMeetingsThatAreSkippedOrOver) {
  run(2, [](Process& self) {
    if (self.index == 0) {
      const auto send_in = [&](uint64_t number) {
        const auto meeting = self.meet(number);
        meeting->send(1, kTag, pattern(1 << 20, 0));
        meeting->finish(kPatient);
      };
      send_in(1);
      self.announce("early");
      self.await("over");
      send_in(2);
    } else {
      self.await("early");
      self.meet(2)->finish(kPatient);
      self.announce("over");
    }
    swap_patterns(*self.meet(3), self.index, 1 - self.index, 8);
    EXPECT_EQ(memory_usage().bytes_in_use, 0);
  });
}

// It takes some seconds and 8 GiB.
TEST_P(Delivery, DISABLED_CarriesMoreThanFourGigabytes) {
  run(2, [](Process& self) {
    constexpr int64_t kBytes = (int64_t{4} << 30) + 5;
    const auto meeting = self.meet(0);
    if (self.index == 0) {
      meeting->send(1, kTag, pattern(kBytes, 1));
    } else {
      EXPECT_TRUE(is_pattern(meeting->receive(0, kTag, kBytes, kPatient), 1));
    }
    meeting->finish(kPatient);
  });
}

}  // namespace
}  // namespace nybble::net
