#include "library/matmul/long_sums.h"

namespace nybble::library {
namespace {

constexpr int64_t kPartsOfRun = 16;

int64_t run_length(const Method& method) {
  return round_up(method.longest_run, method.depth_grain);
}

template <class T>
void run_in_parts(const Method& method, const Task& task) {
  int64_t length = run_length(method);
  if (task.depth.size() <= length) return method.run(task);
  while (length * kPartsOfRun < task.depth.size()) length *= kPartsOfRun;
  Task first = task;
  first.depth = task.depth.part(task.depth.begin, length);
  run_in_parts<T>(method, first);
  for_each_scratch_block<T>(task, task.rows.size(), task.columns.size(), [&](Task& part) {
    for (int64_t k = first.depth.end; k < task.depth.end; k += length) {
      part.depth = task.depth.part(k, length);
      run_in_parts<T>(method, part);
      Task rest = task;
      rest.mode = task.mode_at(k);
      for (int64_t i = task.rows.begin; i < task.rows.end; ++i)
        rest.update_row(i, task.columns, part.result<T>(i, task.columns.begin));
    }
  });
}

}  // namespace

void run_in_short_sums(ElementType type, const Method& method, const Task& task,
                       Finished finished) {
  if (!is_float(type) || method.depth_grain == 0 || task.depth.size() <= run_length(method))
    return method.run_by_tiles(task, finished);
  type == ElementType::F32 ? run_in_parts<float>(method, task) : run_in_parts<double>(method, task);
  finished(task.rows, task.columns);
}

}  // namespace nybble::library
