# Chooses the compiler, and enables the languages.

# Stops with the command that installs the packages.
function(nybble_needs)
  list(JOIN ARGN " " packages)
  message(FATAL_ERROR "Nybble cannot be built without these Debian or Ubuntu packages:\n"
                      "  sudo apt-get install ${packages}\n"
                      "Where apt has no LLVM 22, take 19. `make deps` installs all that is needed.")
endfunction()

# Clang is the compiler that is tested, and that the vector routines are tuned for. Name another
# with CMAKE_CXX_COMPILER. Under pip, $CXX says only what Python itself was built with.
find_program(NYBBLE_CLANG NAMES clang-22 clang-19)
find_program(NYBBLE_CLANGXX NAMES clang++-22 clang++-19)
if(NYBBLE_CLANGXX AND NOT CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  set(CMAKE_C_COMPILER ${NYBBLE_CLANG})
  set(CMAKE_CXX_COMPILER ${NYBBLE_CLANGXX})
endif()

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  # Left in the cache, the failure would outlive its cure.
  unset(CMAKE_CXX_COMPILER CACHE)
  nybble_needs(clang-22)
endif()
enable_language(C CXX)

# All but Clang 22 warn of the calling convention of vector functions that are always inlined.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 22)
  add_compile_options(-Wno-psabi)
endif()
# GCC 12 finds these in its own intrinsics and std::string.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-uninitialized -Wno-maybe-uninitialized -Wno-stringop-overflow)
endif()

set(oldest_Clang 19)
set(oldest_GNU 12)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_CXX_COMPILER_ID}}")
  message(STATUS "${CMAKE_CXX_COMPILER} is too old: Nybble takes Clang 19 or GCC 12, and later")
  nybble_needs(clang-22)
endif()
