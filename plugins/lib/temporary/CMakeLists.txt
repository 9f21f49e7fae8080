add_library(lib_temporary STATIC temporary.c upload.c)
target_include_directories(lib_temporary PUBLIC .)
target_link_libraries(lib_temporary PUBLIC trainhost_sdk)
