#include "pjrt/sharding_callback.h"

#include "pjrt/sharded_signature.h"
#include "reader/reader.h"

namespace nybble::pjrt {

std::string CallbackHost::ask(const std::string& request) const {
  std::optional<std::string> answer;
  const auto keep = [](void* to, const char* text, size_t size) noexcept {
    try {
      static_cast<std::optional<std::string>*>(to)->emplace(text, size);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): no answer is an error.
    }
  };
  callback_(request.data(), request.size(), keep, &answer);
  constexpr std::string_view kGood = "ok\n";
  require(answer.has_value(), "the host's sharding callback gave no answer");
  require(answer->starts_with(kGood), "{}", *answer);
  return answer->substr(kGood.size());
}

bool CallbackHost::knows(std::string_view key) const {
  return callback_ != nullptr && ask(fmt::format("knows\n{}\n", key)) == "yes";
}

void CallbackHost::inspect(std::string_view key, const ir::Sharding& sharding) const {
  ask(fmt::format("inspect\n{}\n{}\n", key, to_string(sharding)));
}

ir::Region CallbackHost::partition(std::string_view key, spmd::Shardings& shardings) const {
  std::string request = fmt::format("partition\n{}\n", key);
  const auto lists = {&shardings.operands, &shardings.results};
  for (const auto* list : lists) {
    for (const ir::Sharding& sharding : *list) request += to_string(sharding) + '\n';
  }
  const std::string answer = ask(request);
  std::string_view rest = answer;
  for (auto* list : lists) {
    for (ir::Sharding& sharding : *list) {
      sharding = take_sharding_line(rest, static_cast<int>(sharding.dims.size()), grid_);
    }
  }
  return reader::read_program(rest, grid_).main;
}

}  // namespace nybble::pjrt
