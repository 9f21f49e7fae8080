file(GLOB sources CONFIGURE_DEPENDS *.c operations/*.c)
add_library(trainhost_ir STATIC ${sources})
target_include_directories(trainhost_ir PUBLIC ..)
target_link_libraries(trainhost_ir PUBLIC trainhost_sdk)
