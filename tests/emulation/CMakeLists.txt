# The cuda backend and the nccl collective, from their own source, on stand-ins for NVIDIA's libraries.
# TRAINHOST_PLUGIN_PATH=<build>/emulated-gpu selects them. They are never installed.
if(NOT TARGET backend_cuda)
  return()
endif()
pkg_check_modules(OPENBLAS IMPORTED_TARGET openblas)
if(NOT OPENBLAS_FOUND)
  message(STATUS "Leaving out the emulated GPU: install libopenblas-dev")
  return()
endif()

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
cuda_keep_options_for_c()
add_compile_options(-Wall -Wextra -Wno-unknown-pragmas -Wno-deprecated-declarations -O2
                    $<$<BOOL:${TRAINHOST_WERROR}>:-Werror>)
set(cuda ${PROJECT_SOURCE_DIR}/plugins/backends/cuda)
set(folder ${PROJECT_BINARY_DIR}/emulated-gpu)

add_library(emulated_gpu SHARED convolution.cpp cublas.cpp cudnn.cpp fusion.cpp grid.cpp
            runtime.cpp streams.cpp)
target_include_directories(emulated_gpu BEFORE PUBLIC include)
target_include_directories(emulated_gpu SYSTEM PRIVATE
  $<TARGET_PROPERTY:cuda_host,INTERFACE_SYSTEM_INCLUDE_DIRECTORIES>)
target_link_libraries(emulated_gpu PRIVATE PkgConfig::OPENBLAS)

file(GLOB kernels CONFIGURE_DEPENDS ${cuda}/kernels/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -xc++)
cuda_add_sibling(emulated_backend backend ${folder} ${kernels})
target_link_libraries(emulated_backend PRIVATE emulated_gpu cuda_host)
# For arrays in registers and shared memory, and for what nvcc too may assume never happens.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
  target_compile_options(emulated_backend PRIVATE
    -fsanitize=undefined -fno-sanitize-recover=all -ftrivial-auto-var-init=pattern)
  target_link_options(emulated_backend PRIVATE -fsanitize=undefined)
endif()

trainhost_add_plugin(backend_cuda_emulated SOURCES ${cuda}/front.c
                     LIBRARIES trainhost_ir ${CMAKE_DL_LIBS} FOLDER ${folder})
set_target_properties(backend_cuda_emulated PROPERTIES OUTPUT_NAME backend_cuda)
target_compile_definitions(backend_cuda_emulated PRIVATE
  DRIVER_LIBRARY="$<TARGET_FILE:emulated_gpu>")
add_dependencies(backend_cuda_emulated emulated_backend)

if(TARGET collective_nccl)
  target_sources(emulated_gpu PRIVATE nccl.cpp)
  target_include_directories(emulated_gpu SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  cuda_add_sibling(emulated_nccl nccl ${folder})
  target_link_libraries(emulated_nccl PRIVATE emulated_gpu nccl_host)
  trainhost_add_plugin(collective_nccl_emulated
    SOURCES ${PROJECT_SOURCE_DIR}/plugins/collectives/nccl/front.c LIBRARIES ${CMAKE_DL_LIBS}
    FOLDER ${folder})
  target_include_directories(collective_nccl_emulated PRIVATE ${cuda})
  set_target_properties(collective_nccl_emulated PROPERTIES OUTPUT_NAME collective_nccl)
  add_dependencies(collective_nccl_emulated emulated_nccl)
endif()
