#pragma once

#include <memory>
#include <mutex>

#include "base/memory.h"
#include "base/os/fork.h"
#include "base/shape.h"
#include "runtime/event.h"

namespace nybble::runtime {

// An array's bytes, now or later.
class Contents {
 public:
  Contents() = default;
  // The memory holds the array once `ready` has succeeded.
  explicit Contents(Memory memory, Event ready = {})
      : memory_(std::move(memory)), ready_(std::move(ready)) {}

  const Event& ready() const { return ready_; }
  // These wait, and throw the error that the array holds in place of data. take() keeps no
  // reference, so that memory with no other owner can be overwritten.
  Memory get() const;
  Memory take() &&;

 private:
  friend class Promise;
  friend class Buffer;

  Memory memory_;
  Event ready_;
  std::shared_ptr<Memory> promised_;
};

// The producer's end of Contents whose memory does not exist yet. Set it or fail it, once.
class Promise {
 public:
  Contents contents() const;
  void set(Memory memory);
  void fail(const std::exception_ptr& error);

 private:
  Event ready_ = Event::pending();
  std::shared_ptr<Memory> memory_ = std::make_shared<Memory>();
};

// An array that a host holds. Any thread may use it.
//
// Arrays are immutable, so buffers share memory freely. The exception is a buffer whose address
// the host knows: the host may read and write there, so no other buffer may alias it, and no
// program may write over it unless it is donated.
class Buffer {
 public:
  struct Snapshot {
    Contents contents;
    bool exposed;  // The host knows the address, or may learn it before the contents are ready.
  };

  Buffer(Shape shape, Contents contents, bool exposed = false)
      : shape_(std::move(shape)), contents_(std::move(contents)), exposed_(exposed) {}

  const Shape& shape() const { return shape_; }
  bool is_deleted() const;
  // An error event if the buffer is deleted.
  Event ready() const;

  // These fail if the buffer is deleted. donate() deletes it.
  Snapshot read() const;
  Snapshot donate();
  // Gives the buffer memory of its own, if it shares any, and returns the address.
  std::byte* expose();
  // While references are out, the memory outlives drop() and is never overwritten.
  void add_external_reference();
  void remove_external_reference();

  // Deletes the buffer. Whatever still reads its memory keeps that alive.
  void drop();

 private:
  void require_alive() const;

  const Shape shape_;
  mutable ForkSafeMutex mutex_;
  Contents contents_;
  Memory externally_held_;
  int external_references_ = 0;
  bool exposed_;
  bool deleted_ = false;
};

}  // namespace nybble::runtime
