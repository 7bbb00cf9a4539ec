#include "abi/memory_handle.h"

#include "abi/structs.h"

namespace nybble::abi {

MemoryHandle::MemoryHandle() {
  static constexpr auto kVtable =
      sized(PJRT_Memory_FunctionTable{.instance_struct_size = sizeof(PJRT_Memory),
                                      .get_user_data = get_user_data,
                                      .set_user_data = set_user_data});
  vtable = &kVtable;
}

void* MemoryHandle::get_user_data(PJRT_Memory* memory, const void* key) {
  auto& self = *static_cast<MemoryHandle*>(memory);
  const std::lock_guard lock(self.mutex_);
  const auto found = self.user_data_.find(key);
  return found == self.user_data_.end() ? nullptr : found->second.get();
}

void MemoryHandle::set_user_data(PJRT_Memory* memory, const void* key, void* data,
                                 void (*destroy)(void*)) {
  auto& self = *static_cast<MemoryHandle*>(memory);
  const std::lock_guard lock(self.mutex_);
  self.user_data_.insert_or_assign(key, UserData(data, destroy ? destroy : +[](void*) {}));
}

}  // namespace nybble::abi
