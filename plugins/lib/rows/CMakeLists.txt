add_library(lib_rows STATIC rows.c)
target_include_directories(lib_rows PUBLIC .)
target_link_libraries(lib_rows PUBLIC trainhost_sdk)
