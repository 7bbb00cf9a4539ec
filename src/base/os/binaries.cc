#include "base/os/binaries.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "base/arithmetic.h"

// LLVM's call of this is all that would tie the plugin to glibc 2.36, which Ubuntu 22.04 lacks.
extern "C" [[gnu::visibility("hidden")]] uint32_t arc4random() noexcept {
  uint32_t value = 0;
  return getentropy(&value, sizeof value) == 0 ? value : 0;
}

namespace nybble::os {
namespace {

std::string_view build_id_in(const char* notes, size_t size) {
  for (const char* next = notes; next < notes + size;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(next);
    const char* name = next + sizeof note;
    const char* content = name + round_up(note.n_namesz, 4);
    if (note.n_type == NT_GNU_BUILD_ID && std::string_view(name) == "GNU")
      return {content, note.n_descsz};
    next = content + round_up(note.n_descsz, 4);
  }
  return {};
}

int look_for_own_build_id(dl_phdr_info* binary, size_t /*size*/, void* found) {
  const std::span segments(binary->dlpi_phdr, binary->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(look_for_own_build_id) - binary->dlpi_addr;
  const auto is_here = [&](const auto& part) { return here - part.p_vaddr < part.p_memsz; };
  if (std::ranges::none_of(segments, is_here)) return 0;
  auto& id = *static_cast<std::string_view*>(found);
  for (const auto& part : segments) {
    if (part.p_type == PT_NOTE && id.empty())
      id = build_id_in(reinterpret_cast<const char*>(binary->dlpi_addr + part.p_vaddr),
                       part.p_memsz);
  }
  return 1;
}

}  // namespace

void* open_library(const std::string& path) {
  // dlopen looks for a bare name only on the system's path.
  const bool is_here = path.find('/') == std::string::npos && access(path.c_str(), F_OK) == 0;
  void* handle = dlopen((is_here ? "./" + path : path).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorCode::NotFound, "cannot load the plugin: {}", dlerror());
  return handle;
}

void* find_symbol(void* library, const char* name) {
  return dlsym(library != nullptr ? library : RTLD_DEFAULT, name);
}

void* entry_point(void* library) {
  const link_map* loaded = nullptr;
  Dl_info place{};
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0 ||
      dladdr(loaded->l_ld, &place) == 0) {
    return nullptr;
  }
  const ElfW(Addr) entry = static_cast<const ElfW(Ehdr)*>(place.dli_fbase)->e_entry;
  return entry != 0 ? reinterpret_cast<void*>(loaded->l_addr + entry) : nullptr;
}

std::string build_id() {
  std::string_view id;
  dl_iterate_phdr(look_for_own_build_id, &id);
  return std::string(id);
}

}  // namespace nybble::os
