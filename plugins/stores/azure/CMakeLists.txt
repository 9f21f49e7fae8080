include(../../lib/xml/libraries.cmake)
if(NOT XML_FOUND)
  message(STATUS "Leaving out the azure store: install ${XML_PACKAGES}")
  return()
endif()

trainhost_add_plugin(store_azure
  SOURCES account.c azure.c blobs.c credentials.c exchange.c listing.c refusal.c signature.c
          upload.c
  LIBRARIES lib_xml
  ALSO store_az)
