# The host needs these libraries too, so they are there.
pkg_check_modules(DATASETS REQUIRED QUIET IMPORTED_TARGET libisal jansson libutf8proc)
add_library(lib_dataset STATIC blocks.c braces.c bytes.c gzip.c json_file.c json_span.c labels.c
  location.c number_text.c numbers.c sample.c shard_list.c shard_search.c shard_set.c splits.c
  stream.c target.c target_values.c)
target_include_directories(lib_dataset INTERFACE ..)
target_link_libraries(lib_dataset PUBLIC trainhost_sdk PkgConfig::DATASETS m)
