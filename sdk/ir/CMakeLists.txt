add_library(trainhost_ir STATIC dropout.c nodes.c placement.c)
target_include_directories(trainhost_ir PUBLIC ..)
target_link_libraries(trainhost_ir PUBLIC trainhost_sdk)
