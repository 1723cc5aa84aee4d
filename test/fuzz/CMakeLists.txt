# `make fuzz` builds these in a tree with NCD_FUZZ, and runs each.
add_custom_target(ncd-fuzzers)

# ncd_add_fuzzer(<name> [NO_MLIR] <sources>... LINK <libraries>...)
# The fuzzer starts from the files in Inputs/<name>. Without NCD_FUZZ it runs
# only the files that it is given, which keeps it and its seeds under test.
function(ncd_add_fuzzer name)
  cmake_parse_arguments(ARG "NO_MLIR" "" "LINK" ${ARGN})
  set(fuzzer fuzz-${name})
  add_executable(${fuzzer} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${fuzzer} PRIVATE ${ARG_LINK})
  if(NCD_FUZZ)
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
    target_link_libraries(${fuzzer} PRIVATE NCDSanitizerOptions)
  else()
    target_link_libraries(${fuzzer} PRIVATE NCDReplay)
  endif()
  if(NOT ARG_NO_MLIR)
    ncd_use_mlir(${fuzzer})
  endif()
  set_target_properties(${fuzzer} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(ncd-fuzzers ${fuzzer})
endfunction()

add_library(NCDReplay OBJECT Replay.cpp)
add_library(NCDSanitizerOptions OBJECT SanitizerOptions.cpp)

ncd_add_fuzzer(bundle NO_MLIR Bundle.cpp LINK NCDBundle LLVMSupport)
ncd_add_fuzzer(gpu Gpu.cpp Tokens.cpp LINK NCDDriver)
ncd_add_fuzzer(npy NO_MLIR Npy.cpp LINK NCDBundle LLVMSupport)
ncd_add_fuzzer(pipeline Pipeline.cpp Programs.cpp Tokens.cpp LINK NCDDriver)
ncd_add_fuzzer(ptx NO_MLIR PTX.cpp LINK NCDSimulator)
ncd_add_fuzzer(syntax Syntax.cpp Tokens.cpp LINK NCDPipelines)
