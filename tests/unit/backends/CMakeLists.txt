add_library(backend_trials STATIC cases.c comparison.c graphs.c margin.c random_graphs.c runner.c
            trial.c)
target_link_libraries(backend_trials PUBLIC trainhost_core trainhost_ir PkgConfig::CMOCKA)
target_compile_definitions(backend_trials PUBLIC REFERENCE_MODULE="$<TARGET_FILE:backend_reference>")
# A case names only the fields that it needs.
set_source_files_properties(cases.c PROPERTIES COMPILE_OPTIONS -Wno-missing-field-initializers)
add_dependencies(backend_trials backend_reference)

trainhost_add_test(backends_definitions SOURCES definitions.c LIBRARIES backend_trials)
trainhost_add_test(backends_primitives SOURCES primitives.c LIBRARIES backend_trials)

# Built even without a toolkit, for tools/gpu-check.sh to take to a machine that has one.
add_executable(backends_cuda cuda.c cuda_attention.c cuda_device.c cuda_loss_head.c cuda_nccl.c
               cuda_primitives.c)
target_link_libraries(backends_cuda PRIVATE backend_trials)
set_target_properties(backends_cuda PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
if(TARGET backend_cuda_emulated)
  set(parts fp32 tf32 bf16)
  if(TARGET collective_nccl_emulated)
    list(APPEND parts nccl)
  endif()
  foreach(part IN LISTS parts)
    add_test(NAME backends_cuda_${part}
             COMMAND backends_cuda $<TARGET_FILE:backend_cuda_emulated> ${part})
    set_tests_properties(backends_cuda_${part} PROPERTIES
      TIMEOUT 600 ENVIRONMENT "EMULATED_LEAK_CHECK=1;EMULATED_GPUS=1;OPENBLAS_NUM_THREADS=1")
  endforeach()
endif()

if(TARGET backend_pjrt)
  add_executable(backends_pjrt pjrt.c)
  target_link_libraries(backends_pjrt PRIVATE backend_trials)
  set_target_properties(backends_pjrt PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  add_dependencies(backends_pjrt backend_pjrt)
  set(library ${PJRT_INCLUDE_DIR}/../xla_cpu_pjrt.so)
  if(EXISTS ${library} AND NOT TRAINHOST_SANITIZE) # which XLA is not built for
    add_test(NAME backends_pjrt COMMAND backends_pjrt $<TARGET_FILE:backend_pjrt>)
    set_tests_properties(backends_pjrt PROPERTIES TIMEOUT 1800 ENVIRONMENT TPU_LIBRARY_PATH=${library})
  endif()
endif()

if(TARGET backend_cuda)
  file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_graph.h plans_without_gpu REGEX ENGINEHEUR_DEVICEPROP)
endif()
if(plans_without_gpu)
  find_package(CUDAToolkit REQUIRED)
  set(cuda ${PROJECT_SOURCE_DIR}/plugins/backends/cuda)
  trainhost_add_test(backends_cudnn_plans
    SOURCES cudnn_plans.c ${cuda}/attender.c ${cuda}/convolver.c ${cuda}/dnn.c
    LIBRARIES backend_trials CUDA::cudart ${CUDNN_LIBRARY})
  target_include_directories(backends_cudnn_plans PRIVATE ${cuda})
  target_include_directories(backends_cudnn_plans SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  set_source_files_properties(${cuda}/dnn.c PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations
    COMPILE_DEFINITIONS cudnnBackendSetAttribute=set_attribute_without_gpu)

  add_library(cuda_driver SHARED cuda_driver.c)
  find_file(CUDA_DRIVER_HEADER cuda.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  file(READ ${CUDA_DRIVER_HEADER} declarations)
  string(REGEX MATCHALL "cu[A-Z][A-Za-z0-9_]+" functions "${declarations}")
  list(REMOVE_DUPLICATES functions)
  foreach(function IN LISTS functions)
    set(answer refuse)
    if(function MATCHES "^cu(Library|Module)(LoadData|GetKernel|GetFunction)")
      set(answer give_handle)
    elseif(function MATCHES "^cu(Library|Module|Kernel|Func)")
      set(answer agree)
    endif()
    target_link_options(cuda_driver PRIVATE LINKER:--defsym=${function}=driver_${answer})
  endforeach()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/driver)
  set_target_properties(cuda_driver PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${folder})
  add_dependencies(backends_cudnn_plans cuda_driver)
  add_test(NAME backends_cudnn_attention COMMAND backends_cudnn_plans attention)
  set_tests_properties(backends_cudnn_attention PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${folder})
  set_tests_properties(backends_cudnn_plans backends_cudnn_attention PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(NOT TARGET backend_cpu)
  return()
endif()
target_compile_definitions(backend_trials PUBLIC CPU_MODULE="$<TARGET_FILE:backend_cpu>")

add_dependencies(backend_trials backend_cpu)

trainhost_add_test(backends_agreement SOURCES agreement.c cpu_claims.c LIBRARIES backend_trials)
foreach(set IN ITEMS baseline avx2)
  add_test(NAME backends_agreement_${set} COMMAND backends_agreement ${set})
endforeach()
set_tests_properties(
  backends_agreement backends_agreement_baseline backends_agreement_avx2
  PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)

# Where the AVX-512 kernels cannot run, their source runs at that width in baseline instructions.
file(STRINGS /proc/cpuinfo runs_all_kernels REGEX avx512_bf16 LIMIT_COUNT 1)
if(NOT runs_all_kernels)
  cpu_add_kernels(cpu_kernels_wide baseline 16 -O1 -DROLLED)
  trainhost_add_plugin(backend_cpu_wide SOURCES $<TARGET_OBJECTS:cpu_backend>
                       LIBRARIES cpu_backend cpu_kernels_wide FOLDER ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME backends_agreement_wide
           COMMAND backends_agreement baseline $<TARGET_FILE:backend_cpu_wide>)
  set_tests_properties(backends_agreement_wide
                       PROPERTIES TIMEOUT 600)
endif()
