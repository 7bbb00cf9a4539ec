// For a library that takes its settings from the environment alone.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace nybble::os {

// While this lives, those of the variables that the user has not set have these values. Other
// threads may read the environment meanwhile, which they may not during setenv().
class DefaultVariables {
 public:
  explicit DefaultVariables(const std::vector<std::pair<std::string, std::string>>& variables);
  DefaultVariables(const DefaultVariables&) = delete;
  ~DefaultVariables();

 private:
  std::vector<std::string> added_;
};

}  // namespace nybble::os
