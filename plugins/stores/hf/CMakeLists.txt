include(../../lib/web/libraries.cmake)
if(NOT WEB_FOUND)
  message(STATUS "Leaving out the hf store: install ${WEB_PACKAGES}")
  return()
endif()

trainhost_add_plugin(store_hf
  SOURCES address.c exchange.c files.c hf.c listing.c revision.c token.c
  LIBRARIES lib_web)
