#include "reader/text/scanner.h"

#include <algorithm>
#include <charconv>

#include "reader/attribute.h"

namespace nybble::reader::text {
namespace {

constexpr bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
constexpr bool is_word_character(char c) {
  return is_letter(c) || is_digit(c) || c == '$' || c == '.';
}

}  // namespace

int hex_digit(char c) {
  if (is_digit(c)) return c - '0';
  return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : -1;
}

size_t Scanner::position() {
  while (at_ < source_.size()) {
    const char c = source_[at_];
    if (c == ' ' || (c >= '\t' && c <= '\r')) {
      ++at_;
    } else if (c == '/' && source_.substr(at_).starts_with("//")) {
      take_while([](char next) { return next != '\n' && next != '\r'; });
    } else {
      break;
    }
  }
  return at_;
}

char Scanner::peek() {
  position();
  return adjacent();
}

std::string_view Scanner::take_while(bool (*matches)(char)) {
  const size_t start = at_;
  while (at_ < source_.size() && matches(source_[at_])) ++at_;
  return source_.substr(start, at_ - start);
}

bool Scanner::accept(std::string_view symbol) {
  if (!sees(symbol)) return false;
  at_ += symbol.size();
  return true;
}

void Scanner::expect(std::string_view symbol) {
  if (!accept(symbol)) expected(fmt::format("'{}'", symbol));
}

void Scanner::expect_word(std::string_view word) {
  if (!accept_word(word)) expected(fmt::format("'{}'", word));
}

std::string_view Scanner::peek_identifier() {
  if (!is_letter(peek())) return {};
  const std::string_view word = take_while(is_word_character);
  at_ -= word.size();
  return word;
}

std::string_view Scanner::identifier() {
  if (!is_letter(peek())) expected("a name");
  return take_while(is_word_character);
}

std::string_view Scanner::suffix_name() {
  const std::string_view name = take_while([](char c) { return is_word_character(c) || c == '-'; });
  if (name.empty()) expected("a name");
  return name;
}

std::string Scanner::string_literal() {
  const size_t start = position();
  expect("\"");
  std::string text;
  while (true) {
    text += take_while([](char c) { return c != '"' && c != '\\' && c != '\n'; });
    const std::string_view rest = source_.substr(at_, 3);
    if (rest.starts_with('"')) break;
    if (rest.size() < 3 || rest[0] == '\n') fail_at(start, "the string has no closing quote");
    if (hex_digit(rest[1]) >= 0 && hex_digit(rest[2]) >= 0) {
      text += static_cast<char>(hex_digit(rest[1]) * 16 + hex_digit(rest[2]));
      at_ += 3;
      continue;
    }
    const size_t escape = std::string_view("\"\\nt").find(rest[1]);
    if (escape == std::string_view::npos) fail_at(at_, "the string has an unknown escape");
    text += "\"\\\n\t"[escape];
    at_ += 2;
  }
  ++at_;
  return text;
}

std::string_view Scanner::number() {
  const size_t start = position();
  if (adjacent() == '-') ++at_;
  if (!is_digit(adjacent())) {
    at_ = start;
    expected("a number");
  }
  if (accept("0x")) {
    take_while([](char c) { return hex_digit(c) >= 0; });
  } else {
    take_while([](char c) { return is_digit(c) || c == '.'; });
    if ((adjacent() | 32) == 'e') {
      ++at_;
      if (adjacent() == '-' || adjacent() == '+') ++at_;
      take_while(is_digit);
    }
  }
  return source_.substr(start, at_ - start);
}

int64_t Scanner::integer() { return accept("-") ? -dimension() : dimension(); }

int64_t Scanner::dimension() {
  if (!is_digit(peek())) expected("an integer");
  const std::string_view digits = take_while(is_digit);
  int64_t value = 0;
  if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc()) {
    fail_at(at_ - digits.size(), "the integer does not fit in 64 bits");
  }
  return value;
}

void Scanner::list(std::string_view open, std::string_view close, FunctionRef<void()> item) {
  expect(open);
  while (!accept(close)) {
    item();
    if (!accept(",") && !sees(close)) expected(fmt::format("',' or '{}'", close));
  }
}

std::string_view Scanner::skip_brackets() {
  const size_t start = position();
  int64_t depth = 0;
  do {
    if (at_end()) fail_at(start, "the bracket is never closed");
    const char c = adjacent();
    if (c == '"') {
      string_literal();
    } else if (c != '-' || !accept("->")) {
      if (c == '<' || c == '[' || c == '(' || c == '{') ++depth;
      if (c == '>' || c == ']' || c == ')' || c == '}') --depth;
      ++at_;
    }
  } while (depth > 0);
  return source_.substr(start, at_ - start);
}

std::string Scanner::describe(size_t position) {
  if (position < counted_) counted_ = line_start_ = lines_ = 0;
  for (; counted_ < position; ++counted_) {
    const char c = source_[counted_];
    if (c != '\n' && (c != '\r' || source_.substr(counted_).starts_with("\r\n"))) continue;
    ++lines_;
    line_start_ = counted_ + 1;
  }
  return fmt::format("line {}, column {}", first_line_ + lines_, position - line_start_ + 1);
}

void Scanner::fail_at(size_t position, std::string_view message) {
  throw SyntaxError(ErrorCode::InvalidArgument, fmt::format("{}: {}", describe(position), message));
}

void Scanner::expected(std::string_view what) {
  const std::string_view next = source_.substr(position(), 24);
  fail(fmt::format("expected {}, but found {}", what,
                   next.empty() ? "the end" : quoted(next.substr(0, next.find_first_of(" \r\n")))));
}

}  // namespace nybble::reader::text
