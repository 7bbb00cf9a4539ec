#include "pjrt/sharded_signature.h"

#include "base/join.h"
#include "reader/attribute.h"
#include "reader/import/sharding_syntax.h"

namespace nybble::pjrt {
namespace {

std::string type_of(ir::Value value) {
  if (value.type() == ElementType::Token) return "!stablehlo.token";
  std::string text = "tensor<";
  for (const int64_t size : value.dims()) text += fmt::format("{}x", size);
  return fmt::format("{}{}>", text,
                     value.type() == ElementType::I1 ? "i1" : info(value.type()).name);
}

std::string sharding_of(const ir::Port& port) {
  return port.sharding ? to_string(*port.sharding) : "{replicated}";
}

std::string list(size_t count, FunctionRef<std::string(size_t)> item) {
  return joined(sequence(static_cast<int64_t>(count)), ", ", item);
}

}  // namespace

std::string sharded_signature(const ir::Program& program, std::string_view text) {
  const ir::Graph& graph = *program.main;
  const size_t inputs = program.parameters.size();
  const size_t outputs = program.results.size();
  const std::string parameters = list(
      inputs, [&](size_t i) { return fmt::format("%arg{}: {}", i, type_of(graph.parameters[i])); });
  const std::string parameter_shardings =
      list(inputs, [&](size_t i) { return '"' + sharding_of(program.parameters[i]) + '"'; });
  const std::string types = list(outputs, [&](size_t i) { return type_of(graph.results[i]); });
  const std::string results = list(outputs, [](size_t i) { return fmt::format("%result{}", i); });
  std::string shardings = list(outputs, [&](size_t i) { return sharding_of(program.results[i]); });
  if (outputs == 0) shardings = "{replicated}";  // XLA gives even an empty tuple one.
  if (outputs != 1) shardings = '{' + shardings + '}';
  const std::string call = fmt::format(
      "stablehlo.custom_call @nybble() {{backend_config = {}, has_side_effect = true}} : () -> "
      "({})",
      reader::quoted(text), types);
  const std::string body =
      outputs == 0 ? call + "\n    return"
                   : fmt::format("{0} = {1}\n    return {0} : {2}", results, call, types);
  return fmt::format(
      "module attributes {{mhlo.spmd_parameters_shardings = [{}], mhlo.spmd_output_sharding = "
      "\"{}\"}} {{\n  func.func @main({}) -> ({}) {{\n    {}\n  }}\n}}\n",
      parameter_shardings, shardings, parameters, types, body);
}

std::string sharding_lines(const std::vector<ir::Port>& ports) {
  std::string lines;
  for (const ir::Port& port : ports) {
    if (!port.sharding) return "";
    lines += to_string(*port.sharding) + '\n';
  }
  return lines;
}

ir::Sharding take_sharding_line(std::string_view& lines, int rank, const ir::Grid& grid) {
  const size_t end = lines.find('\n');
  require(end != std::string_view::npos, "a sharding is missing");
  const auto sharding = reader::parse_hlo_sharding(lines.substr(0, end), rank, grid.partitions);
  lines.remove_prefix(end + 1);
  return sharding.value_or(ir::Sharding::replicated(rank));
}

}  // namespace nybble::pjrt
