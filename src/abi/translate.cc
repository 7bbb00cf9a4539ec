#include "abi/translate.h"

#include <cstring>

#include "base/error.h"

namespace nybble::abi {
namespace {

void copy_field(const void* from, int from_offset, void* to, int to_offset, int size) {
  const std::byte* source = static_cast<const std::byte*>(from) + from_offset;
  std::byte* target = static_cast<std::byte*>(to) + to_offset;
  // A constant size makes the common case one move.
  size == 8 ? std::memcpy(target, source, 8) : std::memcpy(target, source, size);
}

}  // namespace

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

void copy_to_newest(const ChangedStruct& changed, const Layout& layout, const void* old,
                    void* newest) {
  for (size_t i = 0; i < changed.fields.size(); ++i) {
    const Field& field = changed.fields[i];
    if (layout.offsets[i] == kAbsent) continue;
    copy_field(old, layout.offsets[i], newest, field.offset, field.size);
  }
}

void copy_from_newest(const ChangedStruct& changed, const Layout& layout, const void* newest,
                      void* old) {
  for (size_t i = 0; i < changed.fields.size(); ++i) {
    const Field& field = changed.fields[i];
    if (layout.offsets[i] == kAbsent) continue;
    copy_field(newest, field.offset, old, layout.offsets[i], field.size);
  }
}

Dialect::Dialect(Struct which, Revision revision) : which_(which), changed_(changes_of(which)) {
  if (changed_ == nullptr) return;
  layout_ = changed_->at(revision);
  if (layout_ == &changed_->layouts.back()) layout_ = nullptr;
  for (size_t i = 0; layout_ != nullptr && i < changed_->fields.size(); ++i) {
    if (layout_->offsets[i] == kAbsent) absent_fields_.push_back(changed_->fields[i]);
  }
}

void Dialect::write(const void* newest, void* old) const {
  is_newest() ? std::memcpy(old, newest, end()) : std::memset(old, 0, end());
  *static_cast<Head*>(old) = {struct_size(), nullptr};
  if (!is_newest()) copy_from_newest(*changed_, *layout_, newest, old);
}

void Dialect::read(const void* old, void* newest) const {
  if (!is_newest()) return copy_to_newest(*changed_, *layout_, old, newest);
  std::memcpy(static_cast<Head*>(newest) + 1, static_cast<const Head*>(old) + 1,
              end() - sizeof(Head));
}

}  // namespace nybble::abi
