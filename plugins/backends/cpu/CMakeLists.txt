# oneDNN's own CMake package asks for OpenCL's headers on Debian, which nothing here needs.
find_path(ONEDNN_INCLUDE_DIR dnnl.h)
find_library(ONEDNN_LIBRARY dnnl)
find_package(OpenMP QUIET COMPONENTS C)
if(NOT ONEDNN_INCLUDE_DIR OR NOT ONEDNN_LIBRARY OR NOT OpenMP_C_FOUND)
  message(STATUS "Leaving out the cpu backend, which needs oneDNN and OpenMP: install libdnnl-dev")
  return()
endif()

# cpu_add_kernels(<target> <instruction set> <lanes> <compiler option>...): one build of kernels/.
function(cpu_add_kernels target instruction_set lanes)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels/*.c)
  add_library(${target} STATIC ${sources})
  target_compile_definitions(${target} PRIVATE INSTRUCTION_SET=${instruction_set} LANES=${lanes})
  target_compile_options(${target} PRIVATE
    -ffp-contract=fast -fno-math-errno -fopenmp-simd -Wno-psabi ${ARGN})
  target_link_libraries(${target} PRIVATE trainhost_ir)
endfunction()

# All but the baseline kernels, for which the tests also have a stand-in.
file(GLOB sources CONFIGURE_DEPENDS *.c operations/*.c plan/*.c update/*.c)
add_library(cpu_backend OBJECT ${sources})
target_include_directories(cpu_backend SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
target_link_libraries(cpu_backend PUBLIC trainhost_ir ${ONEDNN_LIBRARY} OpenMP::OpenMP_C Threads::Threads)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  cpu_add_kernels(cpu_kernels_avx2 avx2 8 -mavx2 -mfma)
  # The compiler uses the bf16 instructions only where they are spelled out.
  cpu_add_kernels(cpu_kernels_avx512 avx512 16
                  -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512bf16)
  target_link_libraries(cpu_backend PUBLIC cpu_kernels_avx2 cpu_kernels_avx512)
endif()
cpu_add_kernels(cpu_kernels_baseline baseline 4)

trainhost_add_plugin(backend_cpu SOURCES $<TARGET_OBJECTS:cpu_backend>
                     LIBRARIES cpu_backend cpu_kernels_baseline)
