// A library reads its variables once, so each scenario here has a process of its own.
#pragma once

#include <cstdlib>
#include <map>
#include <string>

#include "base/error.h"
#include "base/os/isolation.h"
#include "probe/host.h"

namespace nybble::probe {

using Variables = std::map<std::string, std::string>;

// "ok", or what went wrong.
template <class Scenario>
std::string with_library(const char* path, const Variables& variables, const Scenario& scenario) {
  return run_isolated([&] {
           for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
           scenario(abi::Library(abi::open_library(path)()));
           return std::string("ok");
         })
      .text;
}

inline void negate_int4(Host& host) {
  constexpr std::string_view kProgram = R"(
    func.func @main(%x: tensor<5xi4>) -> tensor<5xi4> {
      %y = stablehlo.negate %x : tensor<5xi4>
      return %y : tensor<5xi4>
    })";
  const Bytes values = {1, 2, 0xf, 7, 0};
  PJRT_Buffer* buffer = host.put(values.data(), PJRT_Buffer_Type_S4, {5});
  const size_t size =
      host.call(PJRT_Buffer_OnDeviceSizeInBytes_Args{.buffer = buffer}).on_device_size_in_bytes;
  require(size == 3, "five int4 take {} bytes", size);
  const Bytes result = host.get(host.execute(host.compile(kProgram), {buffer}).at(0));
  require(result == Bytes{0xf, 0xe, 1, 9, 0}, "wrong result");
}

inline bool contains(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

}  // namespace nybble::probe
