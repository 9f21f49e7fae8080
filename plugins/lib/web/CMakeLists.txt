include(libraries.cmake)
if(NOT WEB_FOUND)
  return()
endif()

add_library(lib_web STATIC arena.c client.c command.c json.c machine.c refresh.c http_status.c text.c
  transfer.c)
target_include_directories(lib_web INTERFACE ..)
target_link_libraries(lib_web PUBLIC trainhost_sdk PkgConfig::WEB Threads::Threads)
