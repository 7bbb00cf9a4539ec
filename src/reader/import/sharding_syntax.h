// The two ways in which a program says how an array is sharded.
#pragma once

#include <optional>

#include "ir/sharding.h"
#include "reader/import/importer.h"

namespace nybble::reader {

// XLA's text, such as {devices=[2,1,2]<=[4] last_tile_dim_replicate}. Nothing for {unknown}.
std::optional<ir::Sharding> parse_hlo_sharding(std::string_view text, int rank, int64_t partitions);

// Shardy's attribute. If `manual_axes` is given, only those count.
ir::Sharding read_shardy_sharding(const Importer& importer, const Attribute& attribute, int rank,
                                  const Attribute* manual_axes = nullptr);

// Whichever of the two is among the attributes of an op, a parameter or a result. With one
// partition there is nothing to say.
std::optional<ir::Sharding> find_sharding(const Importer& importer, const Dictionary& attributes,
                                          int rank);

// The dimensions that an annotation leaves open, in Shardy's form and in a Sharding call's
// backend_config.
Dims open_axes_of(const Attribute& shardy_sharding);
Dims parse_unspecified_dims(std::string_view config);
// Whether the mhlo.sharding among the attributes leaves some mesh axes to each device.
// The one partition that an op is meant for, if its sharding names one.
std::optional<int64_t> find_partition(const Importer& importer, const Dictionary& attributes);
bool is_manual(const Dictionary& attributes);

}  // namespace nybble::reader
