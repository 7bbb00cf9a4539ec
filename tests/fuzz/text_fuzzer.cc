// Changing bytes nearly always breaks a program's types, and then only the parser is tried. So
// most mutations here replace a word or a number, often in every place where it stands.
#include <cctype>
#include <random>
#include <string>
#include <vector>

#include "base/element_type.h"
#include "fuzz/exercise.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace nybble::fuzz {
namespace {

constexpr std::string_view kSmallNumbers[] = {"0", "1",  "2",  "3",  "4",  "5",  "7",  "8",
                                              "9", "16", "17", "31", "33", "64", "65", "257"};
constexpr std::string_view kOddNumbers[] = {"-1",
                                            "-2",
                                            "?",
                                            "65536",
                                            "2147483647",
                                            "-2147483648",
                                            "4294967296",
                                            "1125899906842624",
                                            "4611686018427387904",
                                            "9223372036854775807",
                                            "-9223372036854775808"};

struct Span {
  size_t start;
  size_t size;
};

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }
bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }
bool is_in_word(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

class Mutator {
 public:
  Mutator(std::string_view text, unsigned seed) : text_(text), random_(seed) {}

  std::string mutate() {
    find_tokens();
    switch (random_() % 8) {
      case 0:
        return replace(numbers_, std::string(choose(kOddNumbers)));
      case 1:
      case 2:
        return replace(types_, std::string(choose(element_types()).name));
      case 3:
        return words_.empty() ? text_ : replace(words_, std::string(text_at(choose(words_))));
      case 4:  // Another axis, in a shape or in a list.
        return replace(numbers_, std::string(choose(kSmallNumbers)) + (flip() ? "x2" : ", 1"));
      default:
        return replace(numbers_, std::string(choose(kSmallNumbers)));
    }
  }

 private:
  // In tensor<2x3xf32>, 2 and 3 are numbers and f32 is a type.
  void find_tokens() {
    for (size_t at = 0; at < text_.size();) {
      const size_t start = at++;
      if (text_[start] == '%') {
        while (at < text_.size() && is_in_word(text_[at])) ++at;
        words_.push_back({start, at - start});
      } else if (is_digit(text_[start])) {
        while (at < text_.size() && is_digit(text_[at])) ++at;
        numbers_.push_back({start, at - start});
        if (at < text_.size() && text_[at] == 'x') ++at;
      } else if (is_letter(text_[start])) {
        while (at < text_.size() && is_in_word(text_[at])) ++at;
        const Span word{start, at - start};
        (element_type_named(text_at(word)) ? types_ : words_).push_back(word);
      }
    }
  }

  // One of the tokens, or all that equal it.
  std::string replace(const std::vector<Span>& tokens, const std::string& replacement) {
    if (tokens.empty()) return text_;
    const Span chosen = choose(tokens);
    const bool everywhere = flip();
    std::string result;
    size_t copied = 0;
    for (const Span token : tokens) {
      if (everywhere ? text_at(token) != text_at(chosen) : token.start != chosen.start) continue;
      result.append(text_, copied, token.start - copied).append(replacement);
      copied = token.start + token.size;
    }
    return result.append(text_, copied);
  }

  std::string_view text_at(Span span) const {
    return std::string_view(text_).substr(span.start, span.size);
  }
  bool flip() { return random_() % 2 == 0; }
  template <class Options>
  auto choose(const Options& options) -> decltype(options[0]) {
    return options[random_() % std::size(options)];
  }

  std::string text_;
  std::minstd_rand random_;
  std::vector<Span> numbers_;
  std::vector<Span> types_;
  std::vector<Span> words_;
};

}  // namespace
}  // namespace nybble::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  using namespace nybble::fuzz;
  if (seed % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  return Mutator(text_of(data, size), seed).mutate().copy(reinterpret_cast<char*>(data), max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nybble::fuzz;
  allow_refusal([&] { exercise(text_of(data, size)); });
  return 0;
}
