trainhost_add_fuzzer(exif SOURCES exif.c SUBJECTS transforms/decode/exif.c
  LIBRARIES lib_image)

if(TARGET transform_decode)
  pkg_check_modules(IMAGE_FORMATS QUIET IMPORTED_TARGET libjpeg spng libwebpdemux libwebp)
  get_target_property(decoder transform_decode SOURCES)
  list(TRANSFORM decoder PREPEND transforms/decode/)
  trainhost_add_fuzzer(decode SOURCES decode.c SUBJECTS ${decoder}
    LIBRARIES lib_image PkgConfig::IMAGE_FORMATS ${CMAKE_DL_LIBS})
endif()

foreach(format bmp gif tiff avif heif)
  if(TARGET image_${format})
    get_target_property(decoder image_${format} SOURCES)
    list(TRANSFORM decoder PREPEND transforms/decode/)
    trainhost_add_fuzzer(${format} SOURCES module.c SUBJECTS ${decoder}
      LIBRARIES lib_image PkgConfig::IMAGE_${format})
    target_compile_definitions(fuzz_${format} PRIVATE DECODER=${format}_decoder)
  endif()
endforeach()
