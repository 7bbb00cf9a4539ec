#include <unistd.h>

#include <cstring>
#include <random>
#include <thread>

#include "net/message.h"
#include "net/processes.h"
#include "net/roll_call.h"
#include "net/sockets.h"

namespace nybble::net {
namespace {

using Messages = Processes;
OVER_TRANSPORTS(Messages, "sm", "tcp");
using Ports = Processes;
OVER_TRANSPORTS(Ports, "tcp");

// Process 1 of a job, which sends process 0 whatever it is told to.
class MockPeer : Wire::Receiver {
 public:
  explicit MockPeer(Process& self)
      : roster_(call_roll(1, 2, self.store, "", std::chrono::seconds(20))) {
    roster_.wire->introduce(roster_.addresses, *this);
  }

  Header data(uint64_t number, int64_t bytes) const {
    return {.secret = roster_.secret,
            .kind = Kind::Data,
            .sender = 1,
            .meeting = {7, number},
            .program = 1,
            .tag = kTag,
            .bytes = bytes};
  }

  void send(std::string_view head, const Memory& body = {}) {
    Transfer transfer{std::span(body.data(), body.size())};
    roster_.wire->send(0, head, transfer);
    while (roster_.wire->take_done() == nullptr) {
      if (!roster_.wire->progress()) std::this_thread::yield();
    }
    EXPECT_TRUE(transfer.succeeded);
  }
  void send(const Header& header, const Memory& body = {}) { send(write_head(header, ""), body); }

  void serve_until_goodbye() {
    while (!has_heard_goodbye_ && !roster_.wire->take_break()) {
      if (!roster_.wire->progress()) std::this_thread::yield();
    }
  }

 private:
  Transfer* on_message(std::string_view head, size_t body_bytes) noexcept override {
    const auto message = read_head(head, body_bytes, roster_.secret, 2);
    has_heard_goodbye_ |= message && message->header.kind == Kind::Goodbye;
    return nullptr;
  }

  Roster roster_;
  bool has_heard_goodbye_ = false;
};

void send_bad_messages(MockPeer& peer) {
  const std::function<void(Header&)> faults[] = {
      [](Header& header) { header.secret.bytes.back() ^= std::byte{1}; },
      [](Header& header) { header.sender = -1; },
      [](Header& header) { header.sender = 0; },
      [](Header& header) { header.sender = 2; },
      [](Header& header) { std::memset(&header.kind, 1, sizeof header.kind); },
      [](Header& header) { header.bytes = -8; },
      [](Header& header) { header.bytes += 1; },
      [](Header& header) { header.bytes = INT64_MAX; },
      [](Header& header) { header.piece = -1; },
      [](Header& header) { header.piece = INT64_MAX; },
      [](Header& header) { header.kind = Kind::Failure; },
  };
  for (const int64_t bytes : {0, 8, 1 << 20}) {
    for (const auto& fault : faults) {
      Header header = peer.data(0, bytes);
      fault(header);
      peer.send(header, pattern(bytes, 0));
    }
  }
  const std::string head = write_head(peer.data(0, 0), std::string(kLongestText + 1, 'x'));
  for (const size_t size : {size_t{0}, sizeof(Secret), sizeof(Header) - 1, head.size()})
    peer.send(std::string_view(head).substr(0, size));
}

TEST_P(Messages, WithoutTheSecretOrMalformedAreDropped) {
  run_unjoined(2, [](Process& self) {
    if (self.index == 1) {
      MockPeer peer(self);
      send_bad_messages(peer);
      peer.send(peer.data(0, 8), pattern(8, 1));
      return peer.serve_until_goodbye();
    }
    self.join();
    const auto meeting = self.meet(0);
    EXPECT_TRUE(is_pattern(meeting->receive(1, kTag, 8, kPatient), 1));
    EXPECT_LT(memory_usage().peak_bytes_in_use, 1 << 20);
    meeting->finish(kPatient);
  });
}

TEST_P(Messages, TooLargeForMemoryFailOnlyTheirMeeting) {
  run_unjoined(2, [](Process& self) {
    if (self.index == 1) {
      MockPeer peer(self);
      peer.send(peer.data(0, kLargestData), pattern(kPieceBytes, 0));
      peer.send(peer.data(1, 8), pattern(8, 1));
      self.await("received");
      return;
    }
    self.join();
    EXPECT_TRUE(fails_with("process 0 cannot allocate",
                           [&] { self.meet(0)->receive(1, kTag, kLargestData, kPatient); }));
    EXPECT_TRUE(is_pattern(self.meet(1)->receive(1, kTag, 8, kPatient), 1));
    self.announce("received");
  });
}

int connect_to(const sockaddr_in& address) {
  const int connection = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT_EQ(connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  return connection;
}

TEST_P(Ports, CloseConnectionsThatSendJunk) {
  run(2, [](Process& self) {
    const std::vector<sockaddr_in> listeners = own_listeners();
    ASSERT_EQ(listeners.size(), 1);
    ASSERT_TRUE(is_loopback(listeners[0]));
    const int silent = connect_to(listeners[0]);
    std::minstd_rand random(self.index);
    for (const size_t size : {1, 15, 16, 17, 5000}) {
      std::string junk(size, '\0');
      for (char& letter : junk) letter = static_cast<char>(random());
      const int connection = connect_to(listeners[0]);
      send(connection, junk.data(), size, MSG_NOSIGNAL);
      EXPECT_LE(recv(connection, junk.data(), size, 0), 0);
      close(connection);
    }
    swap_patterns(*self.meet(0), self.index, 1 - self.index, 1 << 20);
    close(silent);
  });
}

struct Listener : Wire::Receiver {
  Transfer* on_message(std::string_view /*head*/, size_t /*bytes*/) noexcept override {
    has_heard = true;
    return nullptr;
  }
  bool has_heard = false;
};

TEST_P(Ports, LetUcxInOnlyWithTheSecret) {
  run_unjoined(1, [](Process&) {
    const auto gets_in = [](const std::optional<Secret>& secret) {
      Listener listener;
      Transfer transfer;
      const auto guarded = open_wire({.loopback_only = true, .gate = Secret{{std::byte{1}}}});
      const auto caller = open_wire({.loopback_only = true, .gate = secret});
      guarded->introduce({}, listener);
      caller->introduce({guarded->address()}, listener);
      caller->send(0, "hello", transfer);
      while (!listener.has_heard && !caller->take_break()) {
        guarded->progress();
        if (!caller->progress()) std::this_thread::yield();
      }
      return listener.has_heard;
    };
    EXPECT_TRUE(gets_in(Secret{{std::byte{1}}}));
    EXPECT_FALSE(gets_in(Secret{{std::byte{2}}}));
    EXPECT_FALSE(gets_in(std::nullopt));
  });
}

}  // namespace
}  // namespace nybble::net
