#include "reader/import/op_table.h"

#include <unordered_map>

namespace nybble::reader {
namespace {

constexpr OpImporters (*kFamilies[])() = {
    check_importers,           //
    chlo_importers,            //
    collective_importers,      //
    control_importers,         //
    custom_call_importers,     //
    elementwise_importers,     //
    foreign_call_importers,    //
    indexing_importers,        //
    linear_algebra_importers,  //
    normalization_importers,   //
    quantization_importers,    //
    random_importers,          //
    reduction_importers,       //
    scaled_dot_importers,      //
    shape_importers,           //
    sharding_importers,        //
    sorting_importers,         //
};

}  // namespace

const OpImporter* find_importer(std::string_view name) {
  static const auto table = [] {
    std::unordered_map<std::string_view, const OpImporter*> rows;
    for (const auto family : kFamilies) {
      for (const OpImporter& row : family()) rows[row.name] = &row;
    }
    return rows;
  }();
  const auto row = table.find(name);
  return row == table.end() ? nullptr : row->second;
}

}  // namespace nybble::reader
