// Messages to and from the other processes, and whether those are still there. It knows nothing
// of meetings, and takes no lock.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "base/memory.h"
#include "net/message.h"
#include "net/roll_call.h"

namespace nybble::net {

struct Peer {
  // Of Data and Failure, which must arrive before their sender may exit.
  uint64_t sent = 0;
  uint64_t confirmed = 0;
  uint64_t received = 0;

  uint64_t signs_of_life = 0;
  bool is_contacted = false;
  bool may_use_our_memory = true;
  std::string loss;  // Why it is lost, or empty.
};

// A message that is on its way, with the memory that it keeps alive.
struct Parcel : Transfer {
  Header header{};
  int64_t peer = 0;
  bool is_incoming = false;
  std::string head;
  Memory memory;
  std::list<Parcel>::iterator place;
};

class Post : Wire::Receiver {
 public:
  class Reader {
   public:
    // The place for the body, or none to drop it. It may call send().
    virtual Memory read(const Message& message) = 0;
    virtual void on_loss() = 0;

   protected:
    ~Reader() = default;
  };

  Post(int64_t process, Roster& roster, Reader& reader);

  int64_t process() const { return process_; }
  int64_t processes() const { return std::ssize(peers_); }
  const Peer& peer(int64_t process) const { return peers_[process]; }
  Wire& wire() { return *wire_; }

  // Fills in who sends it. It leaves in the next step.
  void send(int64_t process, Header header, std::string_view text = {}, Memory body = {});
  // The same, for a message that calls for an answer.
  void ask(int64_t process, const Header& header, std::string_view text = {});
  // Does a little work, and adds the Data that has left or arrived. False if there was none to do.
  bool step(std::list<Parcel>& delivered);
  bool is_idle() const { return outbox_.empty() && under_way_.empty(); }

  // For a peer that may yet be alive.
  void dismiss(int64_t process, const std::string& reason);
  void close();

 private:
  Transfer* on_message(std::string_view head, size_t body_bytes) noexcept override;
  Transfer* accept(const Message& message);
  bool flush();
  bool notice_breaks();
  bool collect(std::list<Parcel>& delivered);
  void lose(int64_t process, std::string reason, bool is_gone);

  int64_t process_;
  Secret secret_;
  Reader& reader_;
  std::vector<int> local_ids_;
  std::vector<Peer> peers_;
  std::list<Parcel> outbox_;
  std::list<Parcel> under_way_;
  std::vector<Wire::Break> breaks_;
  std::vector<int64_t> to_disconnect_;
  std::unique_ptr<Wire> wire_;
};

}  // namespace nybble::net
