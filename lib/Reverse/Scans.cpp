//===- Scans.cpp - The converse of a scan ---------------------------------===//
//
// Near its values, every scan is h[t] = A[t]·h[t - 1] + B[t]·x[t]. The
// cotangents of h then follow the same recurrence the other way, and nothing is
// divided, so zeros do no harm.
//
//===----------------------------------------------------------------------===//

#include "Scans.h"

using namespace mlir;

namespace ncd::diagram::reversing {

Value getScanShare(ArrayBuilder &b, ScanOp op, unsigned operand, Value dy) {
  Type type = elementTypeOf(dy);
  Axis axis = op.getScannedAxis();
  auto widen = [&](Value array) {
    return array ? b.convert(array, type) : array;
  };
  auto times = [&](Value array, Value factor) {
    return factor ? b.combine(Combiner::Mul, array, factor) : array;
  };
  ArrayBuilder::Scan how = ArrayBuilder::Scan::of(op);
  Value x = widen(op.getInput()), zero = b.zeros(type, {});
  Value before = b.scan(x, axis,
                        {how.combiner, widen(how.decay), widen(how.start),
                         how.backward, /*exclusive=*/true});
  Value slope = how.combiner == Combiner::Mul ? x : widen(how.decay), wins;
  if (how.combiner == Combiner::Max || how.combiner == Combiner::Min) {
    // Of equal elements, and of NaNs, the latest counts.
    wins = b.apply<arith::CmpFOp>({x, before}, how.combiner == Combiner::Max
                                                   ? arith::CmpFPredicate::OGE
                                                   : arith::CmpFPredicate::OLE);
    wins = b.combine(Combiner::Or, wins,
                     b.apply<arith::CmpFOp>({x, x}, arith::CmpFPredicate::UNO));
    slope = b.apply<arith::SelectOp>(
        {wins, zero, b.splat(FloatAttr::get(type, 1), {})});
  }
  Value dh = b.scan(how.exclusive ? dy : times(dy, slope), axis,
                    {.decay = slope,
                     .backward = !how.backward,
                     .exclusive = how.exclusive || slope});
  if (slope && !how.exclusive)
    dh = b.combine(Combiner::Add, dh, dy);

  if (operand == 0)
    return wins ? b.apply<arith::SelectOp>({wins, dh, zero})
                : times(dh, how.combiner == Combiner::Mul ? before : Value());
  ArrayRef<Axis> kept = axesOf(op->getOperand(operand));
  if (operand == 1 && how.decay)
    return b.reduce(Combiner::Add, times(dh, before), kept);
  Value passed = times(dh, slope);
  if (how.exclusive)
    passed = b.combine(Combiner::Add, passed, dy);
  auto first = llvm::map_to_vector(axesOf(passed), [&](Axis each) {
    return each != axis   ? b.space.at(each)
           : how.backward ? b.space.sizeOf(axis) - 1
                          : b.space.number(0);
  });
  return b.reduce(Combiner::Add,
                  b.view(passed, first, axesWithout(axesOf(passed), axis)),
                  kept);
}

} // namespace ncd::diagram::reversing
