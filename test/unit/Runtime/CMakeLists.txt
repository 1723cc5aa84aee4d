ncd_add_unit_test(RuntimeTests NO_MLIR NpyTest.cpp PlanTest.cpp
  TensorMapTest.cpp LINK NCDRuntime NCDBundle LLVM)
target_compile_definitions(RuntimeTests PRIVATE
  NCD_STAND_IN="$<TARGET_FILE:NCDStandInDriver>")
add_dependencies(RuntimeTests NCDStandInDriver)

if(NCD_CUDA_INCLUDE_DIR)
  target_sources(RuntimeTests PRIVATE CUDAHeaderTest.cpp)
  target_include_directories(RuntimeTests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
  target_include_directories(RuntimeTests SYSTEM PRIVATE ${NCD_CUDA_INCLUDE_DIR})
endif()
