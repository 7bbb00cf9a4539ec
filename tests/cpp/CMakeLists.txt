find_package(GTest)
nybble_require("${GTest_FOUND}" libgtest-dev)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# One test program for each folder. Tests are not worth the optimiser's time.
function(nybble_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  if(NOT sources)
    return()
  endif()
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE .)
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

nybble_test(base nybble_base)
nybble_test(ir nybble_ir)
nybble_test(kernel nybble_kernel)
nybble_test(library nybble_library)
nybble_test(passes nybble_runtime)
nybble_test(reader nybble_reader nybble_runtime)
nybble_test(runtime nybble_runtime)
# The oracle takes longer to run unoptimised than to optimise.
set_source_files_properties(runtime/oracle.cc PROPERTIES COMPILE_OPTIONS -O1)
