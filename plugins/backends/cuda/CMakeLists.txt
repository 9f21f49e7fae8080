include(toolkit.cmake)
if(CUDA_IS_USABLE)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDA_HEADER_FOLDERS})
  find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE}) # which may not be on the PATH
  endif()
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(NOT CUDA_IS_USABLE OR NOT CMAKE_CUDA_COMPILER OR NOT TARGET CUDA::cublas
   OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "Leaving out the cuda backend: install the CUDA toolkit (12 or later) and cuDNN 9")
  return()
endif()

# Code also runs on later GPUs of its major version. For any other, the driver compiles the PTX of
# 9.0, which it can only if it is as new as the toolkit.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(architectures 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "The GPUs to compile for")
endif()
enable_language(CUDA)
cuda_keep_options_for_c()

# All but the kernels and NVIDIA's libraries, for which the tests have stand-ins.
add_library(cuda_host OBJECT
  arena.c attender.c backend.c claims.c convolver.c device.c dnn.c state_copy.c
  operations/attention.c operations/elementwise.c operations/indexed.c operations/layers.c
  operations/loss.c operations/loss_head.c operations/lstm.c operations/movement.c
  operations/normalization.c operations/pooling.c operations/products.c operations/region.c
  operations/sums.c operations/update.c operations/winograd.c
  plan/builder.c plan/execute.c plan/merge.c plan/placement.c plan/plan.c plan/streams.c
  plan/upload.c)
target_include_directories(cuda_host PUBLIC .)
target_include_directories(cuda_host SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_host PUBLIC trainhost_ir)
string(REGEX MATCHALL "[0-9]+" capabilities "${CMAKE_CUDA_ARCHITECTURES}")
list(SORT capabilities COMPARE NATURAL)
list(APPEND capabilities 75) # for `all` and `native`
list(GET capabilities 0 oldest)
set_source_files_properties(device.c PROPERTIES COMPILE_DEFINITIONS OLDEST_CAPABILITY=${oldest})
# cuDNN 9.19 deprecates a graph's and a plan's handle, which earlier versions require.
set_source_files_properties(dnn.c PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)

set(folder ${PROJECT_BINARY_DIR}/${TRAINHOST_PLUGIN_DIR})
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
cuda_add_sibling(cuda_backend backend ${folder} ${kernels})
target_link_libraries(cuda_backend PRIVATE cuda_host CUDA::cublas CUDA::cudart ${CUDNN_LIBRARY})
set_target_properties(cuda_backend PROPERTIES
    CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY Shared
  # CMake takes it for granted that the loader knows the folders that nvcc does.
  BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR} INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
# From 10.0 on, one variant of the batch norm spills a register, and ptxas takes no option by GPU.
if(NOT CMAKE_CUDA_ARCHITECTURES MATCHES "[0-9][0-9][0-9]")
  target_compile_options(cuda_backend PRIVATE -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
endif()
if(TRAINHOST_WERROR)
  target_compile_options(cuda_backend PRIVATE --Werror=all-warnings -Xptxas=--warning-as-error)
endif()
install(TARGETS cuda_backend DESTINATION ${TRAINHOST_PLUGIN_DIR}/cuda COMPONENT backend-cuda)

trainhost_add_plugin(backend_cuda SOURCES front.c LIBRARIES trainhost_ir ${CMAKE_DL_LIBS}
  DEPENDS ${CUDART_PACKAGE} ${CUBLAS_PACKAGE} libcudnn9-cuda-${CUDAToolkit_VERSION_MAJOR}
          ${NVRTC_PACKAGE}) # which cuDNN opens, to compile its attention
add_dependencies(backend_cuda cuda_backend)
