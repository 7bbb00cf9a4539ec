find_package(GTest REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_custom_target(cpp_tests)

# One test program for each folder. Tests are not worth the optimiser's time.
function(nybble_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE .)
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gtest_main)
  nybble_precompile(${name}_test tests <gtest/gtest.h>)
  add_dependencies(cpp_tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

nybble_test(base nybble_base)
nybble_source_options(-DSETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/settings.md"
                      base/settings_docs_test.cc)
nybble_test(ir nybble_ir)
nybble_test(kernel nybble_kernel)
nybble_test(library nybble_library)
# The longest starts first, in two halves.
add_test(NAME library_rest COMMAND library_test)
set_tests_properties(library PROPERTIES
                     COST 100 ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=0")
set_tests_properties(library_rest PROPERTIES
                     COST 100 ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=1")
nybble_test(net nybble_net)
nybble_test(schedule nybble_runtime)
nybble_test(runtime nybble_runtime nybble_spmd)
# The oracle takes longer to run unoptimised than to optimise.
nybble_source_options(-O1 runtime/oracle.cc)

nybble_test(threads nybble_pjrt)
nybble_test(memory nybble_pjrt)
target_link_options(memory_test PRIVATE -Wl,--wrap=posix_memalign -Wl,--wrap=mmap)
# A copy of the plugin's own wrappers, over allocators that can be made to fail.
set(wrappers ${PROJECT_SOURCE_DIR}/src/kernel/native/memory_reserve.cc)
target_sources(memory_test PRIVATE ${wrappers})
nybble_source_options(
  "-D__real_malloc=failing_malloc;-D__real_calloc=failing_calloc;-D__real_realloc=failing_realloc"
  ${wrappers})

# These load the built libraries, as a host does.
nybble_plugin(strict_plugin mocks/strict_plugin.cc)
set_target_properties(strict_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
foreach(name abi pjrt)
  nybble_test(${name} nybble_probe)
  add_dependencies(${name}_test pjrt_nybble pjrt_nybble_bridge strict_plugin)
  target_compile_definitions(${name}_test PRIVATE
    PLUGIN_PATH="$<TARGET_FILE:pjrt_nybble>"
    BRIDGE_PATH="$<TARGET_FILE:pjrt_nybble_bridge>"
    STRICT_PLUGIN_PATH="$<TARGET_FILE:strict_plugin>"
    DATA_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/${name}/data")
endforeach()

add_executable(packed_int4 ${PROJECT_SOURCE_DIR}/examples/c/packed_int4.c)
target_include_directories(packed_int4 PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(packed_int4 PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(cpp_tests packed_int4)
add_test(NAME c_example COMMAND packed_int4 $<TARGET_FILE:pjrt_nybble>)
set_tests_properties(c_example PROPERTIES PASS_REGULAR_EXPRESSION "packed out: ef cd 21 09")

set(bench ${PROJECT_SOURCE_DIR}/bench)
add_executable(bridge_calls ${bench}/bridge_calls.cc)
target_link_libraries(bridge_calls PRIVATE nybble_probe)

add_executable(fma_peak ${bench}/fma_peak.cc)
target_link_libraries(fma_peak PRIVATE nybble_base)
target_compile_options(fma_peak PRIVATE -ffp-contract=fast)

file(GLOB scaling_sources CONFIGURE_DEPENDS ${bench}/scaling/*.cc)
add_executable(scaling ${scaling_sources})
target_link_libraries(scaling PRIVATE nybble_reader nybble_runtime)
target_include_directories(scaling PRIVATE ${bench})
target_sources(schedule_test PRIVATE ${bench}/scaling/replay.cc)
target_include_directories(schedule_test PRIVATE ${bench})

if(NYBBLE_SANITIZE)
  # A failed allocation is ours to report. These hosts keep their handles to the end.
  set_tests_properties(abi pjrt c_example PROPERTIES
                       ENVIRONMENT ASAN_OPTIONS=allocator_may_return_null=1:detect_leaks=0)
  # UCX leaks some bytes when a peer dies, and a forked child must abandon its parent's job.
  set_tests_properties(net PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endif()
if(NYBBLE_SANITIZE OR NYBBLE_ARM_ROOT)
  # These measure the size of the process, which a sanitizer or an emulator shares.
  set(sizes LevelMemory.*:ShortMemory.*:IdleMemory.*)
  set_tests_properties(memory PROPERTIES ENVIRONMENT GTEST_FILTER=-${sizes})
  # Neither can follow threads that start in a forked child.
  set_tests_properties(threads PROPERTIES ENVIRONMENT GTEST_FILTER=-Fork.*)
endif()
if(NYBBLE_ARM_ROOT)
  # Thousands of failed allocations take too long there, and this build carries no UCX.
  set_tests_properties(memory PROPERTIES ENVIRONMENT GTEST_FILTER=-${sizes}:Shortages/*)
  set_tests_properties(net PROPERTIES ENVIRONMENT GTEST_FILTER=-*.NeedNoLibraryOfTheMachinesUcx*)
endif()
