set(cuda ${CMAKE_CURRENT_SOURCE_DIR}/../../backends/cuda)
include(${cuda}/toolkit.cmake)
if(TARGET backend_cuda)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDA_HEADER_FOLDERS})
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT TARGET backend_cuda OR NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(STATUS "Leaving out the nccl collective, which needs the cuda backend: install libnccl-dev")
  return()
endif()

add_library(nccl_host OBJECT nccl.c)
target_include_directories(nccl_host PUBLIC ${cuda})
target_include_directories(nccl_host SYSTEM PUBLIC ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(nccl_host PUBLIC trainhost_ir)

cuda_add_sibling(nccl_collective nccl ${PROJECT_BINARY_DIR}/${TRAINHOST_PLUGIN_DIR})
target_link_libraries(nccl_collective PRIVATE nccl_host CUDA::cudart ${NCCL_LIBRARY})
install(TARGETS nccl_collective DESTINATION ${TRAINHOST_PLUGIN_DIR}/cuda COMPONENT collective-nccl)

trainhost_add_plugin(collective_nccl SOURCES front.c LIBRARIES ${CMAKE_DL_LIBS}
  DEPENDS libnccl2 ${CUDART_PACKAGE} "trainhost-backend-cuda (= ${PROJECT_VERSION})"
          "trainhost-collective-mpi (= ${PROJECT_VERSION})")
target_include_directories(collective_nccl PRIVATE ${cuda})
add_dependencies(collective_nccl nccl_collective)
