//===- ScalarWork.cpp - What a scalar op costs ----------------------------===//

#include "ScalarWork.h"

#include "ncd/Dialect/Diagram/Analysis/Pieces.h"
#include "ncd/Support/Marks.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace ncd::diagram {
namespace {

struct Instructions {
  double alu = 0, special = 0;
};

} // namespace

static bool isLoaded(Value scalar) {
  auto element = dyn_cast<BlockArgument>(scalar);
  return element && element.getOwner()
                        ->getParentOp()
                        ->getOperand(element.getArgNumber())
                        .getDefiningOp<TransferOp>();
}

/// Whether an integer op is part of another's instruction. A product of 32 bits
/// has 64, in two registers, and a logical instruction takes three operands.
static bool isAbsorbed(Operation *op) {
  // A narrow load fills its register with zeros.
  if (isa<arith::ExtUIOp>(op))
    return op->getOperand(0).getType().isInteger(32) ||
           (isLoaded(op->getOperand(0)) &&
            op->getResult(0).getType().isInteger(32));
  if (auto masked = isa<arith::XOrIOp>(op)
                        ? op->getOperand(0).getDefiningOp<arith::AndIOp>()
                        : nullptr)
    return masked->hasOneUse();
  if (isa<arith::ShRUIOp>(op))
    return op->getResult(0).getType().isInteger(64) &&
           getConstantIntValue(op->getOperand(1)) == 32;
  return isa<arith::XOrIOp>(op) &&
         llvm::any_of(op->getOperands(), [](Value operand) {
           auto inner = operand.getDefiningOp<arith::XOrIOp>();
           return inner && inner->hasOneUse() &&
                  llvm::none_of(inner->getOperands(), [](Value x) {
                    return x.getDefiningOp<arith::XOrIOp>();
                  });
         });
}

/// A hash's mask that has several users is packed into words, and read back.
static bool isPacked(arith::CmpIOp test) {
  return test.getLhs().getType().isInteger(32) &&
         isa_and_present<arith::SelectOp, arith::XOrIOp>(
             test.getLhs().getDefiningOp()) &&
         !test->getParentOp()->hasOneUse() &&
         llvm::any_of(test->getUsers(), llvm::IsaPred<YieldOp>);
}

/// The accurate functions' counts are the rough lengths of libdevice's usual
/// paths.
static Instructions getInstructions(Operation *op, bool sharedDivisor) {
  using I = Instructions;
  if (op->hasAttr(rareAttrName) || isAbsorbed(op))
    return {};
  bool fast = allows(op, arith::FastMathFlags::afn);
  return llvm::TypeSwitch<Operation *, I>(op)
      .Case<arith::ConstantOp, arith::BitcastOp, arith::IndexCastOp,
            arith::TruncIOp, arith::NegFOp, math::AbsFOp>(
          [](auto) { return I{}; })
      .Case([](arith::MulFOp product) {
        return I{allows(product, arith::FastMathFlags::contract) ? 0.0 : 1.0};
      })
      .Case([](arith::CmpIOp test) { return I{isPacked(test) ? 3.0 : 1.0}; })
      .Case([](arith::TruncFOp cast) {
        // The conversion to fp8 saturates, so an overflow is tested for.
        bool tests = cast.getType().isFloat(8) &&
                     !allows(cast, arith::FastMathFlags::ninf);
        return I{tests ? 2.5 : 0.5};
      })
      .Case<math::Exp2Op>([&](auto) { return I{fast ? 0.0 : 3.0, 1}; })
      .Case<math::ExpOp>([&](auto) { return I{fast ? 1.0 : 6.0, 1}; })
      .Case<math::TanhOp>([&](auto) { return fast ? I{0, 1} : I{12, 2}; })
      .Case<math::SqrtOp, math::RsqrtOp>([](auto) { return I{5, 1}; })
      .Case<arith::DivFOp>([&](auto) {
        if (!fast && !allows(op, arith::FastMathFlags::arcp))
          return I{8, 1};
        return sharedDivisor ? I{1} : I{fast ? 1.0 : 4.0, 1};
      })
      .Case<arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp,
            math::FloorOp, math::CeilOp, math::RoundEvenOp, math::TruncOp>(
          [](auto) { return I{0, 1}; })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
            arith::FloorDivSIOp, arith::CeilDivSIOp>([&](auto) {
        return I{matchPattern(op->getOperand(1), m_Constant()) ? 4.0 : 24.0};
      })
      .Case<math::FmaOp, math::AbsIOp, math::CopySignOp, math::IsNaNOp,
            math::IsInfOp, math::IsFiniteOp>([](auto) { return I{1}; })
      .Case<math::PowFOp, arith::RemFOp>([](auto) { return I{60, 2}; })
      .Default([&](Operation *) {
        return I{isa<math::MathDialect>(op->getDialect()) ? 18.0 : 1.0};
      });
}

void addScalarWork(Operation *op, bool sharedDivisor, KernelModel::Work &work) {
  Instructions count = getInstructions(op, sharedDivisor);
  Type type = op->getResult(0).getType();
  if (type.isF64()) {
    // The special-function unit has no f64: a polynomial stands in.
    work.f64 += count.alu + 16 * count.special;
    return;
  }
  bool paired =
      type.isInteger(16)
          ? isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::ExtUIOp>(op)
          : (type.isF16() || type.isBF16()) &&
                isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(
                    op);
  work.alu += paired ? count.alu / 2 : count.alu;
  work.special += count.special;
}

bool movesLateReference(Operation *op) {
  auto map = isa<ReduceOp>(op) && op->hasOneUse()
                 ? dyn_cast<MapOp>(*op->user_begin())
                 : MapOp();
  return map && map.getBody()->front().hasAttr(mayLagAttrName);
}

} // namespace ncd::diagram
