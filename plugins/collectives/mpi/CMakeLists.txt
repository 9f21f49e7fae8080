pkg_check_modules(MPI QUIET IMPORTED_TARGET ompi-c)
if(NOT MPI_FOUND)
  message(STATUS "Leaving out the mpi collective: install libopenmpi-dev openmpi-bin")
  return()
endif()

trainhost_add_plugin(collective_mpi SOURCES mpi.c LIBRARIES PkgConfig::MPI Threads::Threads
  DEPENDS openmpi-bin)
