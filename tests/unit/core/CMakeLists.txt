foreach(part IN ITEMS agenda base builder objective order recompute relay site url)
  trainhost_add_test(core_${part} SOURCES ${part}.c)
endforeach()
