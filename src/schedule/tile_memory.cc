#include "schedule/tile_memory.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"

namespace nybble::schedule {
namespace {

bool includes(const ir::Values& values, ir::Value value) {
  return std::ranges::count(values, value) > 0;
}

// Arrays that take turns in one place, each written over the one before.
struct Succession {
  ir::Values arrays;
  ir::Value host;
  // A phase is a routine with its epilogue, or a run of other kernels.
  int first_phase = 0;
  int last_phase = 0;
  bool starts_in_strips = false;
};

std::vector<Succession> find_successions(const ScheduledTask& chain) {
  const std::vector<ScheduledTask>& stages = chain.stages;
  std::map<int, size_t> last_readers;
  for (size_t s = 0; s < stages.size(); ++s) {
    for (const ir::Value input : stages[s].inputs) last_readers[input.id()] = s;
  }
  std::vector<Succession> all;
  int phase = 0;
  for (size_t s = 0; s < stages.size(); ++s) {
    const ScheduledTask& stage = stages[s];
    if (s > 0 && !stage.is_epilogue && !(takes_strips(stage) && takes_strips(stages[s - 1])))
      ++phase;
    for (Succession& one : all) {
      if (includes(stage.inputs, one.arrays.back())) one.last_phase = phase;
    }
    for (size_t o = 0; o < stage.outputs.size(); ++o) {
      const auto replaced = std::ranges::find_if(all, [&](const Succession& one) {
        const ir::Value old = one.arrays.back();
        const size_t i = std::ranges::find(stage.inputs, old) - stage.inputs.begin();
        return !one.host && i < stage.inputs.size() && last_readers[old.id()] == s &&
               stage.may_replace(i, o);
      });
      const ir::Value output = stage.outputs[o];
      if (includes(chain.outputs, output)) {
        // With several tiles, scratch is cheap and the output may replace an input instead.
        if (replaced != all.end() && chain.tiling.tiles == 1) replaced->host = output;
      } else if (replaced != all.end()) {
        replaced->arrays.push_back(output);
      } else {
        all.push_back({{output}, {}, phase, phase, takes_strips(stage)});
      }
    }
  }
  return all;
}

}  // namespace

int64_t partition_of(const ScheduledTask& stage, size_t array) {
  return stage.fusion ? stage.fusion->partition(array) : stage.cut.partitions[array];
}

void place_temporaries(ScheduledTask& chain) {
  struct Block {
    int64_t offset;
    int64_t bytes;
    int last_phase;
  };
  std::vector<Block> blocks;
  Tiling& tiling = chain.tiling;
  for (const Succession& one : find_successions(chain)) {
    if (one.host) {
      tiling.temporaries.push_back({one.arrays[0], one.host});
      continue;
    }
    const bool is_strip = one.starts_in_strips && one.first_phase == one.last_phase;
    const int64_t rows = is_strip ? tiling.strip_rows : ceil_div(tiling.rows, tiling.tiles);
    const int64_t bytes = round_up(one.arrays[0].shape().bytes() / tiling.rows * rows, 64);
    auto block = std::ranges::find_if(blocks, [&](const Block& other) {
      return other.last_phase < one.first_phase && other.bytes >= bytes;
    });
    if (block == blocks.end()) {
      block = blocks.insert(block, {tiling.scratch_bytes, bytes});
      tiling.scratch_bytes += bytes;
    }
    block->last_phase = one.last_phase;
    for (const ir::Value array : one.arrays)
      tiling.temporaries.push_back({array, {}, block->offset, is_strip});
  }
}

bool chain_may_replace(const ScheduledTask& chain, ir::Value input, ir::Value output) {
  const Tiling& tiling = chain.tiling;
  if (input.shape().bytes() != output.shape().bytes() || is_packed(input.type()) ||
      is_packed(output.type()) ||
      std::ranges::count(tiling.temporaries, output, &Tiling::Temporary::host) > 0) {
    return false;
  }
  bool is_written = false;
  bool was_just_read = false;
  for (const ScheduledTask& stage : chain.stages) {
    const size_t position = std::ranges::find(stage.outputs, output) - stage.outputs.begin();
    const bool writes = position < stage.outputs.size();
    if (writes && partition_of(stage, stage.inputs.size() + position) % tiling.rows != 0)
      return false;
    // An epilogue writes while its routine still reads.
    if (writes && stage.is_epilogue && was_just_read) return false;
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      if (stage.inputs[i] != input) continue;
      if (is_written || partition_of(stage, i) % tiling.rows != 0) return false;
      if (writes && !stage.may_replace(i, position)) return false;
    }
    is_written |= writes;
    was_just_read = includes(stage.inputs, input);
  }
  return true;
}

}  // namespace nybble::schedule
