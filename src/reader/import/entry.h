// Imports one function of a module as a whole program.
#pragma once

#include <vector>

#include "ir/program.h"
#include "reader/import/importer.h"
#include "reader/module.h"

namespace nybble::reader {

// The function named main, or else the only public one. find_ gives null where the other refuses.
const Operation* find_entry_function(const Module& module);
const Operation& entry_function(const Module& module);

const Type& function_type(const Operation& function);

ir::Program import_program(const Module& module, const Operation& function,
                           const ImportOptions& options);

}  // namespace nybble::reader
