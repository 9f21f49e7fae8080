option(TRAINHOST_FUZZ "Link the fuzzers, which needs clang; tools/fuzz.sh sets this" OFF)
add_custom_target(fuzzers)

# trainhost_add_fuzzer(<name> SOURCES ... [SUBJECTS ...] [LIBRARIES ...])
#
# Builds fuzz-bin/<name>. SUBJECTS are the plugins' sources that it needs. They, and the headers
# that it includes, are named from plugins/ on. The `seeds.py` of its folder gives its first inputs,
# as SEEDS = {"<name>": [bytes, ...]}. An ordinary build only compiles SOURCES, for the linters.
function(trainhost_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "SOURCES;SUBJECTS;LIBRARIES")
  set(target fuzz_${name})
  if(TRAINHOST_FUZZ)
    list(TRANSFORM fuzzer_SUBJECTS PREPEND ${PROJECT_SOURCE_DIR}/plugins/)
    add_executable(${target} ${fuzzer_SOURCES} ${fuzzer_SUBJECTS})
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    set_target_properties(${target} PROPERTIES
      OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz-bin)
    add_dependencies(fuzzers ${target})
  else()
    add_library(${target} OBJECT ${fuzzer_SOURCES})
  endif()
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/tests/fuzz ${PROJECT_SOURCE_DIR}/plugins ${PROJECT_SOURCE_DIR}/plugins/lib)
  target_link_libraries(${target} PRIVATE ${fuzzer_LIBRARIES} trainhost_sdk)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
