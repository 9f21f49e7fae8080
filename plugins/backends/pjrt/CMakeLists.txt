find_path(PJRT_INCLUDE_DIR pjrt_c_api.h PATH_SUFFIXES include
          HINTS ENV TRAINHOST_PJRT $ENV{HOME}/.cache/trainhost/pjrt)
if(NOT PJRT_INCLUDE_DIR)
  message(STATUS "Leaving out the pjrt backend: run tools/install-deps.sh pjrt for pjrt_c_api.h")
  return()
endif()

trainhost_add_plugin(backend_pjrt
  SOURCES backend.c devices.c dropout.c hlo.c indexed.c library.c module.c normalization.c
          operations.c plan.c stored.c windows.c
  LIBRARIES trainhost_ir ${CMAKE_DL_LIBS})
target_include_directories(backend_pjrt SYSTEM PRIVATE ${PJRT_INCLUDE_DIR})
