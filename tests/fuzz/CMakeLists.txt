set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzzers)

# Only a fuzzer build can link them. Any other still tells clang-tidy how they compile.
add_library(fuzz_exercise OBJECT EXCLUDE_FROM_ALL exercise.cc)
target_include_directories(fuzz_exercise PUBLIC ..)
target_link_libraries(fuzz_exercise PUBLIC nybble_pjrt)

add_custom_target(fuzzers)
foreach(name bytecode text compile_options executable npy)
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PRIVATE fuzz_exercise nybble_pjrt)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzzer)
endforeach()
target_sources(npy_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/programs/npy.cc)
