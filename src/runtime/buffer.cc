#include "runtime/buffer.h"

#include "base/error.h"
#include "runtime/host_signals.h"

namespace nybble::runtime {
namespace {

constexpr const char* kDeleted = "the buffer has been deleted or donated";

}  // namespace

Memory Contents::get() const { return Contents(*this).take(); }

Memory Contents::take() && {
  if (!ready_.succeeded()) {
    if (const std::exception_ptr error = ready_.wait()) std::rethrow_exception(error);
  }
  if (promised_ == nullptr) return std::move(memory_);
  const std::shared_ptr<Memory> promised = std::move(promised_);
  if (promised.use_count() > 1) return *promised;
  // use_count() is a relaxed read: order it after the other holders' last use.
  std::atomic_thread_fence(std::memory_order_acquire);
  return std::move(*promised);
}

Contents Promise::contents() const {
  Contents contents({}, ready_);
  contents.promised_ = memory_;
  return contents;
}

void Promise::set(Memory memory) {
  *std::exchange(memory_, nullptr) = std::move(memory);
  ready_.set();
}

void Promise::fail(const std::exception_ptr& error) { ready_.set(error); }

void Buffer::require_alive() const { require(!deleted_, kDeleted); }

bool Buffer::is_deleted() const {
  const std::lock_guard lock(mutex_);
  return deleted_;
}

Event Buffer::ready() const {
  const std::lock_guard lock(mutex_);
  if (!deleted_) return contents_.ready();
  return Event::failed(std::make_exception_ptr(Error(ErrorCode::InvalidArgument, kDeleted)));
}

Buffer::Snapshot Buffer::read() const {
  const std::lock_guard lock(mutex_);
  require_alive();
  // expose() cannot move memory that is being filled away from those who already wait for it.
  return {contents_, exposed_ || (contents_.memory_ && !contents_.ready().is_ready())};
}

Buffer::Snapshot Buffer::donate() {
  const std::lock_guard lock(mutex_);
  require_alive();
  deleted_ = true;
  return {std::exchange(contents_, {}), exposed_};
}

std::byte* Buffer::expose() {
  std::unique_lock lock(mutex_);
  require_alive();
  if (!contents_.memory_) {
    const Event ready = contents_.ready();
    lock.unlock();
    await(ready);
    lock.lock();
    require_alive();
    contents_ = Contents(std::move(contents_).take());
  }
  // Memory that is still being filled must stay where it is, and read() allows for that.
  Memory& memory = contents_.memory_;
  if (!exposed_ && contents_.ready().is_ready() && !memory.can_overwrite()) {
    memory = Memory::copy_of(memory.data(), shape_.bytes());
  }
  exposed_ = true;
  return memory.data();
}

void Buffer::add_external_reference() {
  expose();
  const std::lock_guard lock(mutex_);
  require_alive();
  externally_held_ = contents_.memory_;
  ++external_references_;
}

void Buffer::remove_external_reference() {
  Memory released;  // Freed after the lock, since freeing may call the host.
  const std::lock_guard lock(mutex_);
  require(external_references_ > 0, "the buffer has no external reference to remove");
  if (--external_references_ == 0) released = std::move(externally_held_);
}

void Buffer::drop() {
  Contents released;
  const std::lock_guard lock(mutex_);
  deleted_ = true;
  released = std::exchange(contents_, {});
}

}  // namespace nybble::runtime
