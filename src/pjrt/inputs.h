// One device's arguments to one call.
#pragma once

#include <span>
#include <vector>

#include "pjrt/buffer.h"
#include "pjrt/executable.h"

namespace nybble::pjrt {

class Inputs {
 public:
  // Checks the arguments and changes none of them, so a refused call leaves them intact.
  // `kept` lists positions that the host does not donate after all.
  Inputs(const Ports& parameters, std::span<PJRT_Buffer* const> arguments, PJRT_Device* device,
         std::span<const int64_t> kept);

  // Deletes the donated buffers. Call it once the call is accepted, before it returns.
  void claim();
  // When every argument holds its data.
  runtime::Event ready() const { return runtime::when_all(awaited_); }
  // The program's arguments, once ready. Donated ones have no other owner here. Others whose
  // address the host knows keep one, so they are not written even if their buffers are deleted.
  std::vector<Memory> take(ThreadPool& pool);
  // Copies each result that lies in memory which the host may go on to write.
  void detach(std::vector<Memory>& results, ThreadPool& pool) const;

 private:
  struct Exposed {
    int64_t position;
    bool is_donated;
  };

  void refuse_reuse_of_donated(std::span<PJRT_Buffer* const> arguments) const;

  std::vector<runtime::Contents> contents_;
  std::vector<runtime::Event> awaited_;
  std::vector<std::pair<PJRT_Buffer*, int64_t>> donated_;  // With positions.
  std::vector<std::pair<int64_t, int64_t>> packed_flags_;  // Positions, with element counts.
  std::vector<Exposed> exposed_;
  std::vector<Memory> kept_for_host_;
};

}  // namespace nybble::pjrt
