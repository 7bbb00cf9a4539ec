#!/bin/sh
# Builds the matrix product and its tests for 64-bit Arm, and runs them under emulation. That checks
# the NEON code's results, and says nothing of its speed. Arguments go to GoogleTest.
#
# Needs the Debian packages g++-aarch64-linux-gnu, qemu-user, googletest and libfmt-dev.
set -eu
cd "$(dirname "$0")/.."
gtest=/usr/src/googletest/googletest
out=build/arm
rm -rf $out
mkdir -p $out

# The headers of fmt are in the host's folder, which must come after the target's own.
printf '%s\n' src/base/*.cc src/base/os/*.cc src/library/matmul.cc src/library/scratch.cc \
  src/library/simd/*.cc src/library/matmul/*.cc src/library/matmul/*/*.cc \
  tests/cpp/library/matmul_test.cc $gtest/src/gtest-all.cc $gtest/src/gtest_main.cc |
  xargs -P "$(nproc)" -I {} sh -c '
    case {} in *.simd.cc) extra=-O2 ;; */gtest*) extra=-O0 ;; */fmt.cc) extra=-DFMT_HEADER_ONLY ;; *) extra=-O1 ;; esac
    $(command -v ccache) aarch64-linux-gnu-g++ -std=c++20 -ffp-contract=off $extra -Isrc \
      -I$1 -I$1/include -idirafter /usr/include -c {} -o $0/$(echo {} | tr / _).o' $out $gtest
aarch64-linux-gnu-g++ -static -pthread $out/*.o -o $out/matmul_test
qemu-aarch64 $out/matmul_test "$@"
