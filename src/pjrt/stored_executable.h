// A serialised executable. It holds the host's program and options, so it loads on any CPU and in
// every later release:
//
//   "NYBBLEXE", the format version, the CRC-32 of the rest (both 32 bits, little-endian),
//   then a protocol buffer: 1 the MLIR module, 2 the CompileOptionsProto, 3 the client's settings
//   as pjrt/result_settings.h writes them; from format 2 on, 4 machine code as
//   kernel/native/stored_code.h writes it; and from format 3 on, 5 the results' shardings as
//   pjrt/sharded_signature.h writes them.
#pragma once

#include <optional>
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
  std::string_view machine_code;
  std::optional<std::string_view> result_shardings;  // Missing before format 3.
};

}  // namespace nybble::pjrt
