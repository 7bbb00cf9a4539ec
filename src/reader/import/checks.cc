// The ops with which StableHLO's test programs check themselves. A failed check fails the run.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ir/routine.h"
#include "reader/import/site.h"

namespace nybble::reader {
namespace {

using ir::Values;

// In either measure, NaN equals NaN.
struct Tolerance {
  bool in_ulps = false;
  double absolute = 0;
  uint64_t least_ulps = 0;
  uint64_t most_ulps = 0;

  std::string describe() const {
    if (in_ulps) return fmt::format("{} to {} ULP", least_ulps, most_ulps);
    return fmt::format("{}", absolute);
  }

  bool accepts(uint64_t a, uint64_t b, ElementType type) const {
    if (!is_float(type)) return a == b;
    const double x = decode_number(a, type);
    const double y = decode_number(b, type);
    if (std::isnan(x) || std::isnan(y) || std::isinf(x) || std::isinf(y)) {
      const bool same = x == y || (std::isnan(x) && std::isnan(y));
      return !in_ulps ? same : same ? least_ulps == 0 : most_ulps == UINT64_MAX;
    }
    if (!in_ulps) return std::abs(x - y) <= absolute;
    const uint64_t magnitude = low_mask(bit_width(type) - (info(type).format.has_sign ? 1 : 0));
    const auto [small, large] = std::minmax({a & magnitude, b & magnitude});
    const uint64_t ulps = std::signbit(x) == std::signbit(y) ? large - small : large + small;
    return least_ulps <= ulps && ulps <= most_ulps;
  }
};

class Check final : public ir::Routine {
 public:
  Check(Shape shape, Tolerance tolerance, std::string label)
      : shape_(std::move(shape)), tolerance_(tolerance), label_(std::move(label)) {}

  std::string describe() const override { return "check within " + tolerance_.describe(); }
  double flops() const override { return 0; }
  bool has_effects() const override { return true; }

  void run(const ir::RoutineCall& call) const override {
    const Tensor actual{shape_, Memory::copy_of(call.inputs[0], shape_.bytes())};
    const Tensor expected{shape_, Memory::copy_of(call.inputs[1], shape_.bytes())};
    const int parts = is_complex(shape_.type) ? 2 : 1;
    Dims wrong;
    for (int64_t i = 0; i < shape_.count() * parts; ++i) {
      if (tolerance_.accepts(actual.bits(i), expected.bits(i), real_type(shape_.type))) continue;
      if (wrong.empty() || wrong.back() != i / parts) wrong.push_back(i / parts);
    }
    *call.outputs[0] = std::byte{1};
    if (wrong.empty()) return;
    fail(ErrorCode::FailedPrecondition,
         "{} failed for {} of {} elements: at {} found {}, expected {} within {}", label_,
         wrong.size(), shape_.count(), coordinates(wrong[0]), element_literal(actual, wrong[0]),
         element_literal(expected, wrong[0]), tolerance_.describe());
  }

 private:
  Dims coordinates(int64_t position) const {
    Dims index = row_major_strides(shape_.dims);
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      index[axis] = position / index[axis] % shape_.dims[axis];
    }
    return index;
  }

  Shape shape_;
  Tolerance tolerance_;
  std::string label_;
};

Values check(Site& site, const Tolerance& tolerance) {
  const ir::Value actual = site.operand(0);
  const ir::Value expected = site.operands.size() == 2
                                 ? site.operand(1)
                                 : site.importer.constant(site.attributes.get("value"));
  require(actual.shape() == expected.shape(), "cannot compare {} with {}", actual.shape(),
          expected.shape());
  const std::string label = site.op.location ? "the check at " + *site.op.location : "a check";
  const Values passed =
      ir::call_routine(site.builder, std::make_shared<Check>(actual.shape(), tolerance, label),
                       {actual, expected}, {{ElementType::Bool, {}}});
  return site.result_types.empty() ? Values{} : passed;
}

// As custom calls, the checks have wider defaults.
bool is_custom_call(const Site& site) { return site.op.name == "stablehlo.custom_call"; }

Values import_equal(Site& site) { return check(site, {}); }

Values import_almost_equal(Site& site) {
  const bool given = site.attributes.find("tolerance") != nullptr;
  const double usual = is_custom_call(site) ? 1e-3 : 1e-4;
  return check(site, {.absolute = given ? site.attributes.number("tolerance") : usual});
}

Values import_close(Site& site) {
  const auto ulps = [&](std::string_view name, int64_t usual) {
    return static_cast<uint64_t>(site.attributes.integer(name, usual));
  };
  return check(site, {.in_ulps = true,
                      .least_ulps = ulps("min_ulp_difference", 0),
                      .most_ulps = ulps("max_ulp_difference", is_custom_call(site) ? 3 : 1)});
}

constexpr OpImporter kImporters[] = {
    {"check.expect_almost_eq", 2, import_almost_equal},
    {"check.expect_almost_eq_const", 1, import_almost_equal},
    {"check.expect_close", 2, import_close},
    {"check.expect_eq", 2, import_equal, Quantized::Stored},
    {"check.expect_eq_const", 1, import_equal, Quantized::Stored},
    {"custom_call check.eq", 2, import_equal},
    {"custom_call check.expect_almost_eq", 2, import_almost_equal},
    {"custom_call check.expect_close", 2, import_close},
    {"custom_call check.expect_eq", 2, import_equal},
};

}  // namespace

OpImporters check_importers() { return kImporters; }

}  // namespace nybble::reader
