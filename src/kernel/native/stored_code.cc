#include "kernel/native/stored_code.h"

#include <llvm/Support/BLAKE3.h>

#include <cstring>

#include "base/os/binaries.h"
#include "kernel/native/llvm_target.h"

namespace nybble::kernel {
namespace {

constexpr size_t kHashBytes = 16;
using Hash = std::array<uint8_t, kHashBytes>;

struct Head {
  Hash code;
  uint32_t object_size;
};

template <class T>
std::string_view bytes_of(const T* values, size_t count) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

Hash hash_of(std::initializer_list<std::string_view> parts) {
  llvm::BLAKE3 hasher;
  for (const std::string_view part : parts) hasher.update(part);
  return hasher.final<kHashBytes>();
}

Hash hash_of(const Code& code) { return hash_of({bytes_of(code.data(), code.size())}); }

// Empty if this build cannot be told from others.
std::string seal_of(std::string_view body) {
  static const auto* const origin = new std::pair(os::build_id(), host_processor());
  if (origin->first.empty()) return "";
  return std::string(bytes_of(hash_of({origin->first, origin->second, body}).data(), kHashBytes));
}

}  // namespace

StoredCode::StoredCode(std::string_view bytes) {
  if (bytes.size() < kHashBytes) return;
  std::string_view body = bytes.substr(kHashBytes);
  if (bytes.substr(0, kHashBytes) != seal_of(body)) return;
  for (Head head{}; body.size() >= sizeof head;) {
    std::memcpy(&head, body.data(), sizeof head);
    const std::string_view object = objects_[head.code] =
        body.substr(sizeof head, head.object_size);
    body.remove_prefix(sizeof head + object.size());
  }
}

void StoredCode::add(const Code& code, std::string_view object) {
  objects_[hash_of(code)] = object;
}

std::string_view StoredCode::find(const Code& code) const {
  const auto found = objects_.find(hash_of(code));
  return found != objects_.end() ? found->second : std::string_view();
}

std::string StoredCode::serialize() const {
  std::string body;
  for (const auto& [code, object] : objects_) {
    const Head head{code, static_cast<uint32_t>(object.size())};
    body.append(bytes_of(&head, 1)).append(object);
  }
  return body.empty() ? "" : seal_of(body) + body;
}

}  // namespace nybble::kernel
