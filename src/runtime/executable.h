#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/memory.h"
#include "base/settings.h"
#include "base/thread_pool.h"
#include "ir/graph.h"

namespace nybble::runtime {

// What one run sees of the world outside its program: its device, its peers and the host.
struct Launch;

struct Footprint {
  int64_t argument_bytes = 0;
  int64_t result_bytes = 0;
  int64_t temporary_bytes = 0;  // The peak, beyond arguments and results.
  int64_t needed_bytes = 0;     // The least that any run holds at once, beyond its arguments.
};

struct Cost {
  double flops = 0;  // A loop's body counts once, here and below.
  double transcendentals = 0;
  double bytes_accessed = 0;
  double seconds = 0;  // A guess at one run, with every iteration that is known beforehand.
};

// A compiled graph. Any number of threads may run it at once.
class Executable {
 public:
  // `name` labels dumps.
  Executable(const ir::Region& graph, const Settings& settings, const std::string& name = "main");
  ~Executable();

  const std::vector<Shape>& parameter_shapes() const;
  const std::vector<Shape>& result_shapes() const;
  const Footprint& footprint() const;
  const Cost& cost() const;
  // The optimised program, as scheduled.
  std::string to_text() const;

  // See plan/machine_code.h.
  std::string export_machine_code(ThreadPool& pool) const;
  void import_machine_code(std::string_view bytes, ThreadPool& pool) const;
  int64_t machine_code_bytes() const;

  // Runs on the caller's thread, with help from the pool. An argument that has no other owner
  // may be overwritten, so move one in to donate it. Results may share memory with arguments,
  // with constants and with each other. Only programs with ops that the runtime serves need
  // `launch`.
  std::vector<Memory> run(std::vector<Memory> arguments, ThreadPool& pool,
                          Launch* launch = nullptr) const;

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace nybble::runtime
