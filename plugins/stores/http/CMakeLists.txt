include(../../lib/web/libraries.cmake)
if(NOT WEB_FOUND)
  message(STATUS "Leaving out the http store: install ${WEB_PACKAGES}")
  return()
endif()

trainhost_add_plugin(store_http
  SOURCES fetch.c http.c open_responses.c
  LIBRARIES lib_web
  ALSO store_https)
