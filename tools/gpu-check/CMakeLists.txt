# Only the plugins that need the CUDA toolkit, for tools/gpu-check.sh.
cmake_minimum_required(VERSION 3.18)
project(trainhost_gpu_check VERSION 0 LANGUAGES C)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CUDA_FLAGS -lineinfo) # for compute-sanitizer's messages
add_compile_definitions(_GNU_SOURCE TH_TARGET_SDK=2)

foreach(folder IN ITEMS sdk plugins/backends/cuda plugins/collectives/nccl)
  add_subdirectory(../../${folder} ${folder})
endforeach()
if(NOT TARGET backend_cuda)
  message(FATAL_ERROR "The CUDA toolkit or cuDNN 9 was not found; name them in CMAKE_PREFIX_PATH")
endif()
