# The host needs these libraries too, so they are there.
pkg_check_modules(DATASETS REQUIRED QUIET IMPORTED_TARGET libisal jansson libutf8proc)
add_library(datasets_common STATIC braces.c bytes.c gzip.c json_file.c location.c numbers.c
  sample.c shard_list.c shard_search.c shard_set.c stream.c)
target_include_directories(datasets_common INTERFACE ..)
target_link_libraries(datasets_common PUBLIC trainhost_sdk PkgConfig::DATASETS m)
