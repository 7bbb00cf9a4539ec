// Moves a struct's fields between an older layout and the newest.
#pragma once

#include <optional>

#include "abi/history.h"

namespace nybble::abi {

// The layout that a caller means by `struct_size`: the `expected` revision's if it has that size,
// and otherwise the longest that fits. A size below every layout's is an error.
const Layout& identify(const ChangedStruct& changed, size_t struct_size,
                       std::optional<Revision> expected);

[[noreturn]] void refuse_short_struct(Struct which, size_t struct_size, size_t least);

// These two copy the fields that both layouts have, and touch no others.
void copy_to_newest(const Layout& layout, const void* old, void* newest);
void copy_from_newest(const Layout& layout, const void* newest, void* old);

// How one revision lays out one struct, for calling as that revision.
class Dialect {
 public:
  Dialect() = default;
  Dialect(Struct which, Revision revision);

  bool is_newest() const { return layout_ == nullptr; }
  size_t struct_size() const { return layout_ ? layout_->struct_size : info(which_).size; }
  // The bytes that its fields take.
  size_t end() const { return layout_ ? layout_->end : info(which_).size; }
  std::span<const Field> absent_fields() const { return absent_fields_; }

  // Writes end() bytes, with no extension chain.
  void write(const void* newest, void* old) const;
  // Takes back what a callee wrote, and leaves absent fields alone.
  void read(const void* old, void* newest) const;

 private:
  Struct which_{};
  const Layout* layout_ = nullptr;
  std::vector<Field> absent_fields_;
};

}  // namespace nybble::abi
