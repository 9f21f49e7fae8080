include(../../lib/web/libraries.cmake)
pkg_check_modules(EXPAT QUIET IMPORTED_TARGET expat)
if(NOT WEB_FOUND OR NOT EXPAT_FOUND)
  message(STATUS "Leaving out the s3 store: install libexpat1-dev, ${WEB_PACKAGES}")
  return()
endif()

trainhost_add_plugin(store_s3
  SOURCES address.c credentials.c exchange.c issuers.c listing.c objects.c profile.c
          s3.c store.c upload.c xml.c
  LIBRARIES lib_aws PkgConfig::EXPAT)
