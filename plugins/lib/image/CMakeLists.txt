add_library(lib_image STATIC image.c masks.c)
target_include_directories(lib_image INTERFACE ..)
target_link_libraries(lib_image PUBLIC trainhost_sdk)
