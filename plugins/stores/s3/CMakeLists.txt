include(../../lib/xml/libraries.cmake)
if(NOT XML_FOUND)
  message(STATUS "Leaving out the s3 store: install ${XML_PACKAGES}")
  return()
endif()

trainhost_add_plugin(store_s3
  SOURCES address.c commit.c credentials.c exchange.c issuers.c listing.c objects.c profile.c s3.c
          server_features.c settings.c store.c upload.c
  LIBRARIES lib_aws lib_xml)
