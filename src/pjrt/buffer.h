#pragma once

#include "pjrt/client.h"
#include "runtime/buffer.h"

struct PJRT_Buffer : nybble::runtime::Buffer {
  PJRT_Buffer(nybble::pjrt::MemorySpace* space, nybble::Shape shape,
              nybble::runtime::Contents contents, bool exposed = false)
      : Buffer(std::move(shape), std::move(contents), exposed), space(space) {}

  const std::shared_ptr<nybble::ThreadPool>& pool() const { return space->device->client->pool; }

  nybble::pjrt::MemorySpace* const space;
};

namespace nybble::pjrt {

// The buffer's array, for another buffer to hold: a copy, if the host knows this one's address.
runtime::Contents share_contents(const PJRT_Buffer& buffer);

// The least that a buffer's address may be aligned to.
uintptr_t alignment_of(const Shape& shape);

}  // namespace nybble::pjrt
