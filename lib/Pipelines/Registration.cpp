//===- Registration.cpp - Make ncd known to a context or a tool -----------===//

#include "ncd/Registration.h"

#include "ncd/Conversion/DiagramToLinalg/DiagramToLinalg.h"
#include "ncd/Conversion/LinalgToDiagram/LinalgToDiagram.h"
#include "ncd/Dialect/Diagram/IR/Diagram.h"
#include "ncd/Dialect/Diagram/Transforms/Decompose.h"
#include "ncd/Dialect/Tile/IR/Tile.h"
#include "ncd/Pipelines/Offload.h"
#include "ncd/Pipelines/Pipelines.h"
#include "ncd/Pipelines/TilesToNVVM.h"
#include "ncd/Reverse/Reverse.h"
#include "ncd/Schedule/Passes.h"
#include "ncd/Target/PTX/Translate.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"

#include <mutex>

void ncd::registerDialects(mlir::DialectRegistry &registry) {
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  registerPTXTranslationDialects(registry);
  registry.insert<diagram::DiagramDialect>();
  registry.insert<tile::TileDialect>();
}

static void registerEachPass() {
  using namespace ncd;
  registerOffloadPasses();
  registerTilesToNVVMPipeline();
  registerLinalgToDiagramPasses();
  diagram::registerDecomposePasses();
  diagram::registerReversePasses();
  registerDiagramToLinalgPasses();
  registerSchedulePasses();
  registerPipelines();
}

void ncd::registerPasses() {
  // MLIR keeps one registry for the process, and refuses a pipeline twice.
  static std::once_flag once;
  std::call_once(once, registerEachPass);
}
