// The tokens of MLIR text. Every method first passes over spaces and comments.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/function_ref.h"

namespace nybble::reader::text {

// An error that already has its line and column.
class SyntaxError : public Error {
  using Error::Error;
};

class Scanner {
 public:
  Scanner(std::string_view source, int first_line) : source_(source), first_line_(first_line) {}

  // The next character, or 0 at the end.
  char peek();
  bool at_end() { return position() == source_.size(); }
  size_t position();
  void seek(size_t position) { at_ = position; }
  // The next character if no space comes first, as within tensor<2x3xf32> or %a#1.
  char adjacent() const { return at_ < source_.size() ? source_[at_] : '\0'; }

  bool sees(std::string_view symbol) { return source_.substr(position()).starts_with(symbol); }
  bool accept(std::string_view symbol);
  void expect(std::string_view symbol);
  // For whole identifiers.
  bool sees_word(std::string_view word) { return peek_identifier() == word; }
  bool accept_word(std::string_view word) { return sees_word(word) && accept(word); }
  void expect_word(std::string_view word);

  std::string_view peek_identifier();  // Empty if there is none.
  std::string_view identifier();
  // What follows % or ^, which may also start with a digit and contain dashes.
  std::string_view suffix_name();
  std::string string_literal();
  // A number as it is written, with its sign.
  std::string_view number();
  int64_t integer();
  // Decimal digits alone, as 0x3 is two dimensions in a shape.
  int64_t dimension();

  // Reads `open`, items that commas separate, and `close`.
  void list(std::string_view open, std::string_view close, FunctionRef<void()> item);
  // Passes over a bracket and everything up to its partner, and gives that text.
  std::string_view skip_brackets();

  // "line 3, column 7". Cheap when positions ascend.
  std::string describe(size_t position);
  [[noreturn]] void fail_at(size_t position, std::string_view message);
  [[noreturn]] void fail(std::string_view message) { fail_at(position(), message); }
  [[noreturn]] void expected(std::string_view what);

 private:
  std::string_view take_while(bool (*matches)(char));

  std::string_view source_;
  size_t at_ = 0;
  int first_line_;
  // The lines before `counted_` have been counted.
  size_t counted_ = 0;
  size_t line_start_ = 0;
  int64_t lines_ = 0;
};

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
// From 0 to 15, or -1.
int hex_digit(char c);

}  // namespace nybble::reader::text
