// Machine code as bytes to keep:
//
//   a BLAKE3 hash of the build, the processor and the rest,
//   then for each kernel a hash of its kernel IR, the size of its object file in 32 bits, and that.
//
// Hashes take 16 bytes. Only the build that wrote it reads it, so the layout may change freely.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "kernel/code/code.h"

namespace nybble::kernel {

// Refers to the bytes that it is given.
class StoredCode {
 public:
  StoredCode() = default;
  // Holds nothing if they are damaged, or from another build or processor.
  explicit StoredCode(std::string_view bytes);

  bool empty() const { return objects_.empty(); }
  void add(const Code& code, std::string_view object);
  // Empty if there is none.
  std::string_view find(const Code& code) const;
  std::string serialize() const;

 private:
  std::map<std::array<uint8_t, 16>, std::string_view> objects_;
};

}  // namespace nybble::kernel
