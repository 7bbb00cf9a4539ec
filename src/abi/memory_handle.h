#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "abi/pjrt.h"

namespace nybble::abi {

// A PJRT_Memory as hosts expect it from 0.105 on: its first word leads to functions that attach
// the host's own data to it.
class MemoryHandle : public PJRT_Memory {
 public:
  MemoryHandle();

 private:
  using UserData = std::unique_ptr<void, void (*)(void*)>;
  static void* get_user_data(PJRT_Memory* memory, const void* key);
  static void set_user_data(PJRT_Memory* memory, const void* key, void* data,
                            void (*destroy)(void*));

  std::mutex mutex_;
  std::map<const void*, UserData> user_data_;
};

}  // namespace nybble::abi
