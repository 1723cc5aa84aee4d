# How the project declares its libraries, tools and generated headers.

add_compile_options(-Wall -Wextra -Wno-unused-parameter
                    -Wno-missing-field-initializers)

# Everything that TableGen writes; compiler libraries wait for it.
add_custom_target(ncd-generated)

# ncd_tablegen(<source.td> <output> <mlir-tblgen flags>...)
function(ncd_tablegen source output)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${path}
    COMMAND mlir-tblgen ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}/include
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${path} -d ${path}.d
            --write-if-changed
    DEPENDS ${source}
    DEPFILE ${path}.d)
  file(RELATIVE_PATH name ${PROJECT_BINARY_DIR} ${path})
  string(MAKE_C_IDENTIFIER ${name} name)
  add_custom_target(${name} DEPENDS ${path})
  add_dependencies(ncd-generated ${name})
endfunction()

add_library(NCDHeaders INTERFACE)
target_include_directories(NCDHeaders INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:include>)
target_compile_features(NCDHeaders INTERFACE cxx_std_20)

add_library(NCDLLVMHeaders INTERFACE)
target_include_directories(NCDLLVMHeaders SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(NCDLLVMHeaders INTERFACE -fno-rtti)
endif()

add_library(NCDUpstream INTERFACE)
target_include_directories(NCDUpstream SYSTEM INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
  ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
if(NCD_STATIC_LLVM)
  # By file, since packaged MLIR's static targets name the shared LLVM.
  file(GLOB archives
    ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  list(FILTER archives EXCLUDE REGEX "/lib[A-Za-z0-9]*Test[^/]*$")
  target_link_libraries(NCDUpstream INTERFACE NCDHeaders
    -Wl,--start-group ${archives} -Wl,--end-group LLVMSupport)
  # Hiding the archives' symbols lets a process hold another LLVM too.
  target_link_options(NCDUpstream INTERFACE
    LINKER:--gc-sections LINKER:--as-needed LINKER:--exclude-libs,ALL)
else()
  target_link_libraries(NCDUpstream INTERFACE NCDHeaders MLIR LLVM)
endif()
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(NCDUpstream INTERFACE -fno-rtti)
endif()

# MLIR's headers take ten times as long to parse as a typical source file.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(NCDPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(NCDPrecompiled PRIVATE NCDUpstream)
target_precompile_headers(NCDPrecompiled PRIVATE
  <llvm/ADT/MapVector.h>
  <llvm/ADT/STLExtras.h>
  <llvm/ADT/SetVector.h>
  <llvm/ADT/StringMap.h>
  <llvm/ADT/StringSet.h>
  <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h>
  <llvm/Support/JSON.h>
  <mlir/Dialect/Affine/IR/AffineOps.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Bufferization/IR/Bufferization.h>
  <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/GPU/IR/GPUDialect.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/LLVMIR/NVVMDialect.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/NVGPU/IR/NVGPUDialect.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/Builders.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h>
  <mlir/IR/OpImplementation.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>)
add_compile_options(
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
target_compile_options(NCDPrecompiled PRIVATE
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

function(ncd_use_mlir target)
  target_link_libraries(${target} PUBLIC NCDUpstream)
  target_precompile_headers(${target} REUSE_FROM NCDPrecompiled)
  # Position-independent executables would not match the precompiled header.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
  add_dependencies(${target} ncd-generated)
endfunction()

# libstdc++ 12's own stable_sort calls a function that it deprecates.
function(ncd_allow_stable_sort target)
  target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
endfunction()

# ncd_add_library(<name> [NO_MLIR] <sources>... [LINK <libraries>...])
function(ncd_add_library name)
  cmake_parse_arguments(ARG "NO_MLIR" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC NCDHeaders ${ARG_LINK})
  if(NOT ARG_NO_MLIR)
    ncd_use_mlir(${name})
  endif()
  set_property(GLOBAL APPEND PROPERTY NCD_LIBRARIES ${name})
endfunction()

# ncd_add_tool(<name> [NO_MLIR] <sources>... [LINK <libraries>...])
function(ncd_add_tool name)
  cmake_parse_arguments(ARG "NO_MLIR" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE NCDHeaders ${ARG_LINK})
  if(NOT ARG_NO_MLIR)
    ncd_use_mlir(${name})
  endif()
  set_property(GLOBAL APPEND PROPERTY NCD_TOOLS ${name})
endfunction()
