#include <cstdlib>

#include "cli/programs/npy.h"
#include "fuzz/exercise.h"

// What is read must also survive being written and read again.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nybble;
  const std::string_view file = fuzz::text_of(data, size);
  const ElementType type =
      element_types()[std::hash<std::string_view>()(file) % element_types().size()].type;
  if (type == ElementType::Token) return -1;
  std::string written;
  fuzz::allow_refusal([&] { written = cli::encode_npy(cli::decode_npy(file, type)); });
  if (!written.empty() && cli::encode_npy(cli::decode_npy(written, type)) != written) std::abort();
  return 0;
}
