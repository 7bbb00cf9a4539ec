// sin and cos of one large f32, which a double holds. Several times as fast as the C library.
#pragma once

namespace nybble::kernel::math {

double sin_of_large_f32(double x);
double cos_of_large_f32(double x);

}  // namespace nybble::kernel::math
