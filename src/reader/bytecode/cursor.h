// The primitives of MLIR bytecode. Every read is checked against the end of its section.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace nybble::reader::bytecode {

class Cursor {
 public:
  struct Flagged {
    uint64_t value;
    bool flag;
  };
  struct Section {
    int id;
    std::string_view data;
  };

  explicit Cursor(std::string_view file) : data_(file), file_(file.data()) {}

  bool empty() const { return data_.empty(); }
  std::string_view rest() const { return data_; }
  // Another part of the same file.
  Cursor over(std::string_view data) const {
    Cursor part = *this;
    part.data_ = data;
    return part;
  }

  [[noreturn]] void corrupt(std::string_view what) const {
    invalid("the MLIR bytecode is damaged at byte {}: {}", data_.data() - file_, what);
  }

  std::string_view bytes(uint64_t count) {
    if (count > data_.size()) corrupt("it ends too early");
    const std::string_view taken = data_.substr(0, count);
    data_.remove_prefix(count);
    return taken;
  }

  uint8_t byte() { return bytes(1)[0]; }

  // The trailing zeros of the first byte count the bytes that follow.
  uint64_t varint() {
    const uint8_t first = byte();
    if ((first & 1) != 0) return first >> 1;
    const int more = std::countr_zero(first);
    uint64_t high = 0;
    std::memcpy(&high, bytes(more).data(), more);
    return first == 0 ? high : (high << 8 | first) >> (more + 1);
  }

  int64_t signed_varint() {
    const uint64_t zigzag = varint();
    return static_cast<int64_t>((zigzag >> 1) ^ (0 - (zigzag & 1)));
  }

  Flagged flagged() {
    const uint64_t both = varint();
    return {both >> 1, (both & 1) != 0};
  }

  // The length of a list whose items take a byte or more.
  uint64_t count() { return checked_count(varint()); }
  uint64_t checked_count(uint64_t count) const {
    if (count > data_.size()) corrupt("a list is longer than its section");
    return count;
  }

  std::string_view blob() { return bytes(varint()); }

  void align(uint64_t alignment) {
    if (!std::has_single_bit(alignment)) corrupt("an alignment is not a power of two");
    bytes((alignment - (data_.data() - file_) % alignment) % alignment);
  }

  Section section() {
    const uint8_t header = byte();
    const uint64_t length = varint();
    if ((header & 0x80) != 0) align(varint());
    return {header & 0x7f, bytes(length)};
  }

  template <class Table>
  auto& at(Table& table, uint64_t index) const {
    if (index >= table.size()) corrupt("an index is past the end of its table");
    return table[index];
  }

 private:
  std::string_view data_;
  const char* file_;
};

}  // namespace nybble::reader::bytecode
