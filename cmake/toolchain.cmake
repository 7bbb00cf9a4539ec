# Contraction is off so that a product and a sum fuse only where the source says so.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                    -ffp-contract=off -ffunction-sections -fdata-sections)
# Arm's char is unsigned by default.
add_compile_options(-fsigned-char)
# Stored machine code is only for the build that made it.
add_link_options(-Wl,--gc-sections -Wl,--build-id)

find_program(NYBBLE_CCACHE ccache)
if(NYBBLE_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${NYBBLE_CCACHE})
endif()

# lld links LLVM's archives several times faster than the default linker.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld NYBBLE_HAS_LLD)
if(NYBBLE_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()
