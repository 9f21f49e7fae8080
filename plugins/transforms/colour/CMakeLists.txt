trainhost_add_plugin(transform_color_jitter SOURCES adjust_bytes.c adjust_floats.c colour.c
  LIBRARIES lib_image ALSO transform_random_brightness)
trainhost_add_plugin(transform_rand_augment SOURCES adjust_bytes.c policies.c
  LIBRARIES lib_image ALSO transform_trivial_augment)
# A fused multiply and add rounds otherwise than Pillow does.
target_compile_options(transform_color_jitter PRIVATE -ffp-contract=off)
target_compile_options(transform_rand_augment PRIVATE -ffp-contract=off)
