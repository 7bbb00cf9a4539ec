// The ops that StableHLO's test programs use to drive its reference interpreter.
#pragma once

#include "reader/import/op_table.h"

namespace nybble::cli {

reader::OpImporters interpreter_importers();

}  // namespace nybble::cli
