include(libraries.cmake)
if(NOT TOKENIZER_FOUND)
  return()
endif()
add_library(lib_tokenizer STATIC added.c bpe.c characters.c configs.c cut.c decoder.c encode.c
  lend.c normalizer.c splitter.c template.c token_map.c tokenizer.c wordpiece.c)
target_link_libraries(lib_tokenizer PUBLIC lib_dataset PRIVATE PkgConfig::TOKENIZER)
