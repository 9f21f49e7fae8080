add_library(lib_image STATIC fill.c image.c masks.c warp.c)
target_include_directories(lib_image INTERFACE ..)
target_link_libraries(lib_image PUBLIC trainhost_sdk)
# A fused multiply and add rounds otherwise than Pillow does.
set_source_files_properties(warp.c PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
