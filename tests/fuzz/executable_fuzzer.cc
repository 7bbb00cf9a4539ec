#include <zlib.h>

#include <cstring>

#include "fuzz/exercise.h"
#include "pjrt/stored_executable.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// Most mutants get a true checksum, or nothing behind it would ever be read.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  constexpr size_t kChecksumOffset = 12;
  constexpr size_t kBodyOffset = 16;
  size = LLVMFuzzerMutate(data, size, max_size);
  if (size >= kBodyOffset && seed % 16 != 0) {
    const uint32_t checksum = crc32_z(0, data + kBodyOffset, size - kBodyOffset);
    std::memcpy(data + kChecksumOffset, &checksum, sizeof(checksum));
  }
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nybble::fuzz;
  allow_refusal([&] {
    const auto stored = nybble::pjrt::StoredExecutable::parse(text_of(data, size));
    exercise(stored.source, stored.compile_options);
  });
  return 0;
}
