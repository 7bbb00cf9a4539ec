#include "fuzz/exercise.h"
#include "reader/module.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nybble::fuzz;
  if (!nybble::reader::is_bytecode(text_of(data, size))) return -1;
  allow_refusal([&] { exercise(text_of(data, size)); });
  return 0;
}
