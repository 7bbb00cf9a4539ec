#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace nybble {

// Shared ownership of some bytes. Memory with one owner may be overwritten in place; this is how
// donation, loop carries and in-place updates work, with no alias analysis.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory& other) : block_(other.block_), data_(other.data_), size_(other.size_) {
    if (block_ != nullptr) block_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory other) noexcept {
    swap(other);
    return *this;
  }
  ~Memory() {
    if (block_ != nullptr) release();
  }

  // Uninitialised, and aligned to 64 bytes unless it ends at a guard page. Fails with
  // ResourceExhausted.
  static Memory allocate(int64_t size);
  static Memory copy_of(const void* data, int64_t size);
  // Somebody else's bytes, aligned to their elements and with no padding after them.
  // `on_release` runs when the last owner goes.
  static Memory borrow(void* data, int64_t size, bool writable, std::function<void()> on_release);
  // Bytes that outlive every copy of this, and are only read. It allocates nothing.
  static Memory unowned(std::byte* data, int64_t size) { return {nullptr, data, size}; }

  // A part of the same block, which it keeps alive.
  Memory slice(int64_t offset, int64_t size) const;

  explicit operator bool() const { return data_ != nullptr || block_ != nullptr; }
  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  // What this keeps alive, which is more than its size if it is a slice.
  int64_t block_size() const { return block_ != nullptr ? block_->size : 0; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  bool can_overwrite() const {
    return block_ != nullptr && block_->writable &&
           block_->owners.load(std::memory_order_acquire) == 1;
  }

 private:
  struct Block {
    std::atomic<int64_t> owners;
    int64_t size;
    bool writable;
    void (*destroy)(Block*);
  };

  Memory(Block* block, std::byte* data, int64_t size) : block_(block), data_(data), size_(size) {}
  void release() noexcept;
  void swap(Memory& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  Block* block_ = nullptr;
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

// Over the whole process.
struct MemoryUsage {
  int64_t bytes_in_use;
  int64_t peak_bytes_in_use;
};
MemoryUsage memory_usage();
// Lowers the peak to what is in use now.
void reset_peak_memory_usage();

}  // namespace nybble
