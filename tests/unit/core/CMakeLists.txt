foreach(part IN ITEMS agenda base builder order remarks site url)
  trainhost_add_test(core_${part} SOURCES ${part}.c)
endforeach()
