#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble::library {

// Uninitialised working memory, aligned to 64 bytes. Each thread keeps what it has used, so a
// small routine allocates nothing and finds its buffers in cache.
class ScratchBytes {
 public:
  explicit ScratchBytes(int64_t size);
  ~ScratchBytes();
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;

 protected:
  void* data_ = nullptr;

 private:
  int64_t capacity_ = 0;
};

template <class T>
class Scratch : ScratchBytes {
 public:
  explicit Scratch(int64_t count) : ScratchBytes(count * static_cast<int64_t>(sizeof(T))) {}
  T* data() const { return static_cast<T*>(data_); }
  T& operator[](int64_t index) const { return data()[index]; }
};

}  // namespace nybble::library
