# Sets CUDA_IS_USABLE, and defines cuda_add_sibling. Each folder that needs the toolkit includes it.
option(TRAINHOST_CUDA "Build the cuda backend and the nccl collective where a toolkit is found" ON)

set(CUDA_IS_USABLE OFF)
if(TRAINHOST_CUDA AND NOT TRAINHOST_SANITIZE) # the driver does not start under AddressSanitizer
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND)
    set(CUDA_IS_USABLE ON)
    # conda keeps the headers of cuDNN and NCCL apart from the toolkit's own.
    set(CUDA_HEADER_FOLDERS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_DIR}/../include)
    # The libraries' packages, as NVIDIA or as Debian names them. dpkg-shlibdeps does not know those
    # of a toolkit that was not installed from packages.
    set(release ${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
    set(CUDART_PACKAGE "cuda-cudart-${release} | libcudart${CUDAToolkit_VERSION_MAJOR}")
    set(CUBLAS_PACKAGE "libcublas-${release} | libcublas${CUDAToolkit_VERSION_MAJOR}")
    set(NVRTC_PACKAGE "cuda-nvrtc-${release} | libnvrtc${CUDAToolkit_VERSION_MAJOR}")
  endif()
endif()

# cuda_add_sibling(<target> <name> <folder of its plugin> <source>...): the module cuda/<name>.so,
# which a plugin opens with sibling.h.
function(cuda_add_sibling target name folder)
  add_library(${target} MODULE ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder}/cuda
            INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# The project's warnings include some that only C has.
function(cuda_keep_options_for_c)
  get_directory_property(options COMPILE_OPTIONS)
  list(TRANSFORM options REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:C>:\\1>")
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
endfunction()
