// What the methods share that multiply packed weights first and scale the sums afterwards.
#pragma once

#include <cstdint>
#include <vector>

#include "library/matmul/method.h"
#include "library/matmul/planes.h"
#include "library/scratch.h"

namespace nybble::library {

// The longest runs along the depth in which the right operand's zero, scale and bias all stay the
// same.
int64_t common_depth_group(const MatmulSpec& spec);

// Whether every contiguous line of an array starts at a byte.
bool starts_on_bytes(const Array& array);

// Whether each row is finite, and zero or of a size that survives being scaled by `unit`.
// Other rows need plain arithmetic to come out as IEEE would have them.
bool are_ordinary(const float* activations, int64_t rows, int64_t depth, float unit = 1);

// Reads the scales and biases of weights as floats, with the zero point folded into the bias.
class GroupNumberReader {
 public:
  // Will be asked for at most `capacity` numbers at a time.
  GroupNumberReader(const Matrix& weights, int64_t depth_group, int64_t capacity);

  // All `groups` groups of some columns, column by column.
  void read_columns(Range columns, int64_t groups) { read(columns, {0, groups}, false); }
  // One group of some columns.
  void read_line(int64_t group, Range columns) { read(columns, {group, group + 1}, true); }
  void prefetch_line(int64_t group, Range columns) const;

  // A vector's worth of memory after the last number may be read.
  const float* scales() const { return scales_.data(); }
  // Null if the weights have neither zero nor bias.
  const float* biases() const { return biases_.data(); }

 private:
  void read(Range columns, Range groups, bool by_line);
  void read_array(const Array& array, Range columns, Range groups, bool by_line, float* out) const;

  const Matrix& weights_;
  int64_t depth_group_;
  Scratch<float> scales_;
  Scratch<float> biases_;
  Scratch<float> zeros_;
};

// How vectors cover a column of weights that is contiguous along the depth. The last one ends with
// the column, so it may overlap the one before.
class DepthSteps {
 public:
  // Has no steps if the column is too short, or if a word would span two groups.
  // A step takes `lanes` words of `word` weights each.
  DepthSteps(const MatmulSpec& spec, int lanes, int64_t word, int group_window);

  int64_t count() const { return static_cast<int64_t>(steps_.size()); }
  const DepthStep* steps() const { return steps_.data(); }
  const int32_t* lane_groups() const { return lane_groups_.data(); }

 private:
  std::vector<DepthStep> steps_;
  std::vector<int32_t> lane_groups_;
};

// Runs a kernel over the columns of a task. The job comes with its table and its activations.
void multiply_by_columns(const Task& task, const DepthSteps& steps, int64_t depth_group,
                         ColumnJob job, void (*kernel)(const ColumnJob&));

}  // namespace nybble::library
