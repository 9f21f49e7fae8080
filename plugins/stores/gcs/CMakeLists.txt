include(../../lib/web/libraries.cmake)
if(NOT WEB_FOUND)
  message(STATUS "Leaving out the gcs store: install ${WEB_PACKAGES}")
  return()
endif()

trainhost_add_plugin(store_gcs
  SOURCES assertion.c credentials.c exchange.c federation.c gcs.c oauth.c objects.c upload.c
  LIBRARIES lib_aws
  ALSO store_gs)
