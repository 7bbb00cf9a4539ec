#pragma once

#include <span>

#include "kernel/code/builder.h"
#include "kernel/nest/addressing.h"
#include "kernel/nest/fusion.h"
#include "kernel/nest/loop_plan.h"

namespace nybble::kernel {

// A range of a plan's units.
struct Units {
  Reg begin;
  Reg end;
};

// Emits the loops of a nest. The places follow the fusion's inputs and outputs.
void emit_nest(Builder& builder, const Fusion& fusion, const Nest& nest, const LoopPlan& plan,
               std::span<const Place> inputs, std::span<Place> outputs, Units units);

}  // namespace nybble::kernel
