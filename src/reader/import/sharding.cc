// Annotations of where data live. A whole-array program runs once, so they change nothing.
#include "reader/import/site.h"

namespace nybble::reader {
namespace {

ir::Values import_nothing(Site& /*site*/) { return {}; }

constexpr OpImporter kImporters[] = {
    {"custom_call Sharding", kVariadic, import_identity, Quantized::Stored},
    {"custom_call xla.sdy.FuncResultSharding", kVariadic, import_identity, Quantized::Stored},
    {"sdy.data_flow_edge", 1, import_identity, Quantized::Stored},
    {"sdy.propagation_barrier", 1, import_identity, Quantized::Stored},
    {"sdy.reshard", 1, import_identity, Quantized::Stored},
    {"sdy.sharding_constraint", 1, import_identity, Quantized::Stored},
    {"sdy.sharding_group", 1, import_nothing, Quantized::Stored},
};

}  // namespace

OpImporters sharding_importers() { return kImporters; }

}  // namespace nybble::reader
