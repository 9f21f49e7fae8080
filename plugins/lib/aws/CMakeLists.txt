include(../web/libraries.cmake)
if(NOT WEB_FOUND)
  return()
endif()

add_library(lib_aws STATIC instance.c signature.c)
target_link_libraries(lib_aws PUBLIC lib_web)
