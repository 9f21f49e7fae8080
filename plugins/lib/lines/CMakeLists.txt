add_library(lib_lines STATIC lines.c)
target_include_directories(lib_lines PUBLIC .)
target_link_libraries(lib_lines PUBLIC trainhost_sdk)
