include(../../lib/archive/libraries.cmake)
pkg_check_modules(MDS_HASHES QUIET IMPORTED_TARGET libcrypto libxxhash>=0.8)
if(NOT ARCHIVE_FOUND OR NOT MDS_HASHES_FOUND)
  message(STATUS "Leaving out the data set mds: install libarchive-dev, libssl-dev and libxxhash-dev")
  return()
endif()
trainhost_add_plugin(dataset_mds SOURCES columns.c digests.c mds.c pictures.c shard.c
  LIBRARIES lib_archive PkgConfig::MDS_HASHES)
