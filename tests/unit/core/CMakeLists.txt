foreach(part IN ITEMS agenda base builder objective order relay site url)
  trainhost_add_test(core_${part} SOURCES ${part}.c)
endforeach()
