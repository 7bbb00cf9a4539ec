cmake_minimum_required(VERSION 3.22)

project(nybble VERSION 0.1.0 LANGUAGES NONE)
include(cmake/compiler.cmake)

option(NYBBLE_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/toolchain.cmake)
include(cmake/precompiled_headers.cmake)
include(cmake/sanitizers.cmake)
include(cmake/dependencies.cmake)

# A layer is a folder of src/. It may include only the layers that it links.
function(nybble_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  add_library(nybble_${name} STATIC ${sources})
  target_include_directories(nybble_${name} PUBLIC src)
  target_link_libraries(nybble_${name} PUBLIC ${ARGN})
  nybble_precompile(nybble_${name} layers)
endfunction()

nybble_layer(base Threads::Threads ${CMAKE_DL_LIBS})
nybble_source_options(-DFMT_HEADER_ONLY src/base/fmt.cc)
nybble_layer(ir nybble_base)
nybble_layer(kernel nybble_ir nybble_llvm)
# The interpreter views one frame as many types, and its square roots must vectorise.
nybble_source_options("-fno-strict-aliasing;-fno-math-errno"
                      src/kernel/code/lane_ops.cc src/kernel/interpreter/interpreter.cc)
nybble_layer(library nybble_base)
include(cmake/simd.cmake)
nybble_layer(expand nybble_kernel nybble_library)
nybble_layer(spmd nybble_ir)
nybble_layer(opt nybble_expand)
nybble_layer(schedule nybble_kernel)
nybble_layer(reader nybble_expand nybble_spmd nybble_schedule)
nybble_layer(runtime nybble_opt nybble_schedule)

include(cmake/products.cmake)

if(NYBBLE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
endif()
