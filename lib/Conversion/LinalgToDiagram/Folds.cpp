//===- Folds.cpp - What a loop body does with the value so far ------------===//

#include "Folds.h"

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace ncd::diagram::importing {

static DenseSet<Value> findCarried(linalg::LinalgOp op) {
  DenseSet<Value> carried(llvm::from_range, op.getRegionOutputArgs());
  for (Operation &inner : *op.getBlock())
    if (llvm::any_of(inner.getOperands(),
                     [&](Value operand) { return carried.contains(operand); }))
      carried.insert_range(inner.getResults());
  return carried;
}

bool isCarried(linalg::LinalgOp op, Value scalar) {
  return findCarried(op).contains(scalar);
}

static std::optional<Combiner> getCombiner(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Combiner>>(op)
      .Case<arith::AddFOp, arith::AddIOp>([](auto) { return Combiner::Add; })
      .Case<arith::MulFOp, arith::MulIOp>([](auto) { return Combiner::Mul; })
      .Case<arith::MaximumFOp, arith::MaxSIOp>(
          [](auto) { return Combiner::Max; })
      .Case<arith::MinimumFOp, arith::MinSIOp>(
          [](auto) { return Combiner::Min; })
      .Case([](arith::MaxNumFOp) { return Combiner::MaxNum; })
      .Case([](arith::MinNumFOp) { return Combiner::MinNum; })
      .Case([](arith::MaxUIOp) { return Combiner::UMax; })
      .Case([](arith::MinUIOp) { return Combiner::UMin; })
      .Case([](arith::AndIOp) { return Combiner::And; })
      .Case([](arith::OrIOp) { return Combiner::Or; })
      .Case([](arith::XOrIOp) { return Combiner::Xor; })
      .Default(std::nullopt);
}

FoldMatcher::FoldMatcher(linalg::LinalgOp op, unsigned number)
    : builder(op.getLoc(), op.getBlock()->getTerminator()),
      carried(findCarried(op)), soFar(op.getRegionOutputArgs()[number]),
      yielded(op.getBlock()->getTerminator()->getOperand(number)) {}

OpFoldResult Contest::evaluate(Value scalar, double tried, double held) const {
  if (scalar == candidate || scalar == best)
    return getAttr(scalar == best ? held : tried);
  Operation *op = scalar.getDefiningOp();
  if (auto select = dyn_cast_or_null<arith::SelectOp>(op)) {
    auto flag =
        dyn_cast<Attribute>(evaluate(select.getCondition(), tried, held));
    if (!flag)
      return scalar;
    return evaluate(cast<IntegerAttr>(flag).getValue().isZero()
                        ? select.getFalseValue()
                        : select.getTrueValue(),
                    tried, held);
  }
  if (!op || !(scalar.getType().isInteger(1) ||
               isa<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
                   arith::MinNumFOp>(op)))
    return scalar;
  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(
            dyn_cast<Attribute>(evaluate(operand, tried, held))))
      return scalar;
  SmallVector<OpFoldResult> results;
  if (failed(op->fold(operands, results)) || results.empty())
    return scalar;
  auto same = dyn_cast<Value>(results.front());
  return same ? evaluate(same, tried, held) : results.front();
}

std::optional<Combiner> Contest::getCombiner(Value scalar) const {
  bool max = gives(scalar, 1, 2, 2) && gives(scalar, 2, 1, 2);
  bool min = gives(scalar, 1, 2, 1) && gives(scalar, 2, 1, 1);
  if (!max && !min)
    return std::nullopt;
  if (isa<FloatType>(best.getType()) && gives(scalar, notANumber, 1, 1))
    return max ? Combiner::MaxNum : Combiner::MinNum;
  if (!isa<FloatType>(best.getType()) && gives(scalar, -1, 1, max ? -1 : 1))
    return max ? Combiner::UMax : Combiner::UMin;
  return max ? Combiner::Max : Combiner::Min;
}

std::optional<Contest> FoldMatcher::findContest() const {
  for (Operation *user : soFar.getUsers())
    if (isa<arith::CmpFOp, arith::CmpIOp>(user) || getCombiner(user))
      for (Value operand : user->getOperands())
        if (!carried.contains(operand))
          return Contest{operand, soFar};
  return std::nullopt;
}

std::optional<Fold> FoldMatcher::matchContest(Value scalar) {
  std::optional<Contest> contest = findContest();
  std::optional<Combiner> combiner =
      contest ? contest->getCombiner(scalar) : std::nullopt;
  if (!contest || !combiner)
    return std::nullopt;
  bool skipsNaN = combiner == Combiner::MaxNum || combiner == Combiner::MinNum;
  return Fold{*combiner, contest->candidate,
              skipsNaN && !contest->gives(scalar, 1, notANumber, 1)};
}

std::optional<Fold> FoldMatcher::extend(Value rest, Combiner combiner,
                                        Value term) {
  std::optional<Fold> fold = match(rest);
  if (!fold || (fold->term && fold->combiner != combiner))
    return std::nullopt;
  Location loc = builder.getLoc();
  if (fold->term)
    term = arith::getReductionOp(
        getArithKind(combiner, term.getType()), builder, loc,
        convertScalar(builder, loc, fold->term, term.getType()), term);
  return Fold{combiner, term, fold->keepsNaN};
}

std::optional<Fold> FoldMatcher::matchSelect(arith::SelectOp select) {
  std::optional<Fold> yes = match(select.getTrueValue());
  std::optional<Fold> no = match(select.getFalseValue());
  if (!yes || !no || (yes->term && no->term && yes->combiner != no->combiner))
    return std::nullopt;
  Fold fold = yes->term ? *yes : *no;
  if (!fold.term)
    return fold;
  Type type = fold.term.getType();
  auto termOf = [&](const Fold &side) -> Value {
    if (side.term)
      return convertScalar(builder, builder.getLoc(), side.term, type);
    return arith::ConstantOp::create(builder, getIdentity(fold.combiner, type));
  };
  Value chosen = termOf(*yes), other = termOf(*no);
  fold.term =
      arith::SelectOp::create(builder, select.getCondition(), chosen, other);
  return fold;
}

std::optional<Fold> FoldMatcher::match(Value scalar) {
  if (scalar == soFar)
    return Fold{};
  Operation *op = scalar.getDefiningOp();
  if (!op || !carried.contains(scalar))
    return std::nullopt;
  auto isOnlyCarried = [&](unsigned number) {
    return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
      return carried.contains(operand.get()) ==
             (operand.getOperandNumber() == number);
    });
  };
  // The accumulator may be wider than written.
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return match(op->getOperand(0));
  if (std::optional<Combiner> combiner = getCombiner(op))
    for (unsigned side : {0, 1})
      if (isOnlyCarried(side))
        return extend(op->getOperand(side), *combiner,
                      op->getOperand(1 - side));
  if (isa<math::FmaOp>(op) && isOnlyCarried(2))
    return extend(
        op->getOperand(2), Combiner::Add,
        arith::MulFOp::create(builder, op->getOperand(0), op->getOperand(1)));
  if (isa<arith::SubFOp>(op) && isOnlyCarried(0))
    return extend(op->getOperand(0), Combiner::Add,
                  arith::NegFOp::create(builder, op->getOperand(1)));
  if (isa<arith::SubIOp>(op) && isOnlyCarried(0)) {
    Value zero = arith::ConstantOp::create(
        builder, builder.getZeroAttr(scalar.getType()));
    return extend(op->getOperand(0), Combiner::Add,
                  arith::SubIOp::create(builder, zero, op->getOperand(1)));
  }
  if (std::optional<Fold> fold = matchContest(scalar))
    return fold;
  if (auto select = dyn_cast<arith::SelectOp>(op);
      select && !carried.contains(select.getCondition()))
    return matchSelect(select);
  return std::nullopt;
}

Value matchSummand(linalg::LinalgOp op, unsigned number) {
  std::optional<Fold> fold = FoldMatcher(op, number).match();
  return fold && fold->combiner == Combiner::Add ? fold->term : Value();
}

} // namespace ncd::diagram::importing
