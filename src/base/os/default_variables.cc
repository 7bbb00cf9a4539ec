#include "base/os/default_variables.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <list>

namespace nybble::os {
namespace {

// Never freed, since nobody knows when the last reader is done with one.
struct Environment {
  std::list<std::string> additions;
  std::vector<char*> entries;
  Environment* earlier;
};
std::atomic<Environment*> latest;

}  // namespace

DefaultVariables::DefaultVariables(
    const std::vector<std::pair<std::string, std::string>>& variables) {
  auto* longer = new Environment{};
  longer->earlier = latest.exchange(longer);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    longer->entries.push_back(*entry);
  for (const auto& [name, value] : variables) {
    if (std::getenv(name.c_str()) != nullptr) continue;
    added_.push_back(name);
    longer->entries.push_back(longer->additions.emplace_back(name + "=").append(value).data());
  }
  longer->entries.push_back(nullptr);
  std::atomic_ref(environ).store(longer->entries.data());
}

DefaultVariables::~DefaultVariables() {
  for (const std::string& name : added_) unsetenv(name.c_str());
}

}  // namespace nybble::os
