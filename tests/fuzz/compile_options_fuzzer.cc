#include <cstdlib>

#include "fuzz/exercise.h"
#include "pjrt/compile_options.h"

namespace {

constexpr std::string_view kProgram = R"(
  func.func @main() -> (tensor<ui32>, tensor<ui32>) {
    %replica = stablehlo.replica_id : tensor<ui32>
    %partition = stablehlo.partition_id : tensor<ui32>
    return %replica, %partition : tensor<ui32>, tensor<ui32>
  })";

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nybble::fuzz;
  allow_refusal([&] {
    const auto options = nybble::pjrt::CompileOptions::parse(text_of(data, size));
    if (std::ssize(options.device_ids) != options.device_count()) std::abort();
    options.device_assignment();
    options.apply_to({});
    if (options.device_count() > 1) exercise(kProgram, options.bytes);
  });
  return 0;
}
