#include "ir/core_attrs.h"

#include <cstring>

#include "base/arithmetic.h"

namespace nybble::ir {
namespace {

constexpr int64_t kMaxPrintedElements = 8;
// Enough to tell constants apart without reading gigabytes of weights.
constexpr int64_t kMaxHashedBytes = 1024;

std::string describe_positions(const Dims& strides, const std::vector<IndexRange>& ranges) {
  std::string text = fmt::format("strides={}", strides);
  for (const IndexRange& range : ranges)
    text += fmt::format(" 0..{}*{}", range.limit, range.stride);
  return text;
}

}  // namespace

std::string ConstantAttrs::describe() const {
  const ElementType type = tensor.shape.type;
  const int64_t count = tensor.shape.count() * (is_complex(type) ? 2 : 1);
  std::string text = "{";
  for (int64_t i = 0; i < std::min(count, kMaxPrintedElements); ++i) {
    if (i > 0) text += ", ";
    text += is_signed(type)     ? std::to_string(tensor.integer(i))
            : is_unsigned(type) ? std::to_string(tensor.bits(i))
                                : fmt::format("{}", tensor.number(i));
  }
  return text + (count > kMaxPrintedElements ? ", ...}" : "}");
}

uint64_t ConstantAttrs::hash() const {
  const auto size = static_cast<size_t>(std::min(tensor.shape.bytes(), kMaxHashedBytes));
  return std::hash<std::string_view>()({tensor.memory.as<char>(), size});
}

bool ConstantAttrs::operator==(const ConstantAttrs& other) const {
  return tensor.shape == other.tensor.shape &&
         (tensor.memory.data() == other.tensor.memory.data() || tensor.shape.bytes() == 0 ||
          std::memcmp(tensor.memory.data(), other.tensor.memory.data(), tensor.shape.bytes()) == 0);
}

std::string ReducePrecisionAttrs::describe() const {
  return fmt::format("e{}m{}", exponent_bits, mantissa_bits);
}

std::string ViewAttrs::describe() const {
  std::string text = "strides=" + to_string(strides);
  return offset == 0 ? text : text + " offset=" + std::to_string(offset);
}

std::string GatherAttrs::describe() const { return describe_positions(strides, ranges); }

std::string ScatterAttrs::describe() const {
  return describe_positions(strides, ranges) + (clamps ? " clamps" : "") +
         (windows_overlap ? " overlapping" : "") +
         (most_repeats != 0 ? fmt::format(" repeats<={}", most_repeats) : "") +
         (spills ? " spills" : "");
}

std::string PadAttrs::describe() const {
  return fmt::format("low={} high={} interior={}", low, high, interior);
}

std::string AxisAttrs::describe() const { return fmt::format("axis={}", axis); }

std::string ReduceAttrs::describe() const {
  return fmt::format("axes={}{}{}", axes, ordered ? " ordered" : "", regroups ? " regroups" : "");
}

std::string CumulateAttrs::describe() const {
  return fmt::format("axis={}{}{}", axis, reverse ? " reverse" : "", regroups ? " regroups" : "");
}

}  // namespace nybble::ir
