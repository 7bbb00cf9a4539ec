// A serialised executable. It holds the host's program and options rather than machine code, so
// it loads on any CPU and in every later release:
//
//   "NYBBLEXE", the format version, the CRC-32 of the rest (both 32 bits, little-endian),
//   then a protocol buffer: 1 the MLIR module, 2 the CompileOptionsProto, 3 the client's settings
//   as pjrt/result_settings.h writes them.
#pragma once

#include <string>
#include <string_view>

namespace nybble::pjrt {

struct StoredExecutable {
  // The result refers into `bytes`.
  static StoredExecutable parse(std::string_view bytes);
  std::string serialize() const;

  std::string_view source;
  std::string_view compile_options;
  std::string_view client_settings;  // Empty in the files of early releases.
};

}  // namespace nybble::pjrt
