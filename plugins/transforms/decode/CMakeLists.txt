pkg_check_modules(IMAGE_FORMATS QUIET IMPORTED_TARGET libjpeg spng>=0.7 libwebpdemux libwebp)
if(NOT IMAGE_FORMATS_FOUND)
  message(STATUS "Leaving out image decoding: install libjpeg-dev, libspng-dev and libwebp-dev")
  return()
endif()

trainhost_add_plugin(transform_decode
  SOURCES decode.c exif.c jpeg.c modules.c png.c pnm.c sniff.c webp.c
  LIBRARIES lib_image PkgConfig::IMAGE_FORMATS ${CMAKE_DL_LIBS})

# add_image_module(<format> <pkg-config's library> <Debian's package> [<further source> ...])
#
# Builds lib/trainhost/images/<format>.so, which modules.c opens when it meets such a file.
function(add_image_module format library package)
  pkg_check_modules(IMAGE_${format} QUIET IMPORTED_TARGET GLOBAL ${library})
  if(NOT IMAGE_${format}_FOUND)
    message(STATUS "Leaving out the image format ${format}: install ${package} (${library})")
    return()
  endif()
  set(target image_${format})
  add_library(${target} MODULE modules/${format}.c exif.c ${ARGN})
  target_link_libraries(${target} PRIVATE lib_image PkgConfig::IMAGE_${format})
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${format} INSTALL_RPATH_USE_LINK_PATH ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${TRAINHOST_PLUGIN_DIR}/images)
  add_dependencies(transform_decode ${target})
  install(TARGETS ${target} DESTINATION ${TRAINHOST_PLUGIN_DIR}/images COMPONENT image-formats)
  set_property(GLOBAL APPEND PROPERTY TRAINHOST_COMPONENTS image-formats)
endfunction()

add_image_module(avif libavif>=0.11 libavif-dev)
add_image_module(bmp gdk-pixbuf-2.0 libgdk-pixbuf-2.0-dev)
add_image_module(gif libgif libgif-dev)
add_image_module(heif libheif>=1.13 libheif-dev)
add_image_module(tiff libtiff-4>=4.5 libtiff-dev modules/tiff_page.c)

# Later releases of libheif keep their codecs in packages of their own.
if(IMAGE_heif_VERSION VERSION_GREATER_EQUAL 1.16)
  set_property(GLOBAL APPEND PROPERTY TRAINHOST_DEPENDS_image-formats libheif-plugin-libde265)
endif()
