add_library(lib_task STATIC by_class.c cross_entropy.c scores.c)
target_include_directories(lib_task INTERFACE ..)
target_link_libraries(lib_task PUBLIC trainhost_ir)
