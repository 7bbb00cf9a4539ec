// The machine code of a whole plan, for a later process to start with.
#pragma once

#include <string>
#include <string_view>

#include "runtime/plan/plan.h"

namespace nybble::runtime {

// Compiles every kernel that has none yet.
std::string export_machine_code(const Plan& plan, ThreadPool& pool);
// A kernel whose code is not there, or is for another build or processor, is compiled as usual.
void import_machine_code(const Plan& plan, std::string_view bytes, ThreadPool& pool);
// An estimate, which compiles nothing.
int64_t machine_code_bytes(const Plan& plan);

}  // namespace nybble::runtime
