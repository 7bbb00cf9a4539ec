#include "base/tensor.h"

#include <cstring>

namespace nybble {

Tensor Tensor::zeros(const Shape& shape) {
  validate(shape);
  Tensor tensor{shape, Memory::allocate(shape.bytes())};
  std::memset(tensor.memory.data(), 0, shape.bytes());
  return tensor;
}

}  // namespace nybble
