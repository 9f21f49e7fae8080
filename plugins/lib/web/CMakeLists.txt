include(libraries.cmake)
if(NOT WEB_FOUND)
  return()
endif()

add_library(lib_web STATIC
  arena.c client.c command.c delay.c http_status.c json.c machine.c redirect.c refresh.c text.c
  transfer.c)
target_include_directories(lib_web INTERFACE ..)
target_link_libraries(lib_web PUBLIC trainhost_sdk PkgConfig::WEB Threads::Threads)
