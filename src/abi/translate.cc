#include "abi/translate.h"

#include <cstring>

#include "base/error.h"

namespace nybble::abi {

const Layout& identify(const ChangedStruct& changed, size_t struct_size,
                       std::optional<Revision> expected) {
  const Layout* best = expected ? changed.at(*expected) : nullptr;
  if (best != nullptr && best->struct_size == struct_size) return *best;

  // Of layouts that share a size the oldest wins. It is the shortest, so it is safe to touch.
  best = nullptr;
  for (const Layout& layout : changed.layouts) {
    if (layout.struct_size > struct_size) continue;
    if (best == nullptr || layout.struct_size > best->struct_size) best = &layout;
  }
  if (best == nullptr) {
    refuse_short_struct(changed.which, struct_size, changed.layouts.front().struct_size);
  }
  return *best;
}

void refuse_short_struct(Struct which, size_t struct_size, size_t least) {
  invalid("{}{} has struct_size {}, but every PJRT version gives it at least {}", info(which).name,
          index(which) < kFunctionCount ? "_Args" : "", struct_size, least);
}

void copy_to_newest(const Layout& layout, const void* old, void* newest) {
  for (const Run& run : layout.runs) {
    std::memcpy(static_cast<std::byte*>(newest) + run.newest_offset,
                static_cast<const std::byte*>(old) + run.offset, run.size);
  }
}

void copy_from_newest(const Layout& layout, const void* newest, void* old) {
  for (const Run& run : layout.runs) {
    std::memcpy(static_cast<std::byte*>(old) + run.offset,
                static_cast<const std::byte*>(newest) + run.newest_offset, run.size);
  }
}

Dialect::Dialect(Struct which, Revision revision) : which_(which) {
  const ChangedStruct* changed = changes_of(which);
  if (changed == nullptr) return;
  layout_ = changed->at(revision);
  if (layout_ == &changed->layouts.back()) layout_ = nullptr;
  for (size_t i = 0; layout_ != nullptr && i < changed->fields.size(); ++i) {
    if (layout_->offsets[i] == kAbsent) absent_fields_.push_back(changed->fields[i]);
  }
}

void Dialect::write(const void* newest, void* old) const {
  if (is_newest()) {
    std::memcpy(old, newest, end());
  } else {
    copy_from_newest(*layout_, newest, old);
  }
  *static_cast<Head*>(old) = {struct_size(), nullptr};
}

void Dialect::read(const void* old, void* newest) const {
  if (!is_newest()) return copy_to_newest(*layout_, old, newest);
  std::memcpy(static_cast<Head*>(newest) + 1, static_cast<const Head*>(old) + 1,
              end() - sizeof(Head));
}

}  // namespace nybble::abi
