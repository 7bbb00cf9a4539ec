#include "runtime/service.h"

namespace nybble::runtime {

Service bind_service(const ir::Node& node) {
  unimplemented("{} {} is not implemented", info(node.op).name, node.attributes.describe());
}

}  // namespace nybble::runtime
