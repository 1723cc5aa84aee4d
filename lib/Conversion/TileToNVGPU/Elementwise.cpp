//===- Elementwise.cpp - Scalars, indices, and ops on each element --------===//

#include "Bits.h"
#include "Distributor.h"
#include "Pairs.h"

#include "ncd/Support/Marks.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ncd::tile;
using arith::CmpIPredicate;

//===----------------------------------------------------------------------===//
// Affine expressions
//===----------------------------------------------------------------------===//

Interval IndexEvaluator::getBounds(AffineExpr expr) {
  auto [entry, isNew] = bounds.try_emplace(expr);
  if (isNew)
    entry->second = getInterval(expr, shape, symbols);
  return entry->second;
}

Type IndexEvaluator::getExactType(AffineExpr expr) {
  return getBounds(expr).isNarrow() ? b.getI32Type() : b.getI64Type();
}

Sum IndexEvaluator::divide(AffineBinaryOpExpr expr, Type type) {
  AffineExpr top = expr.getLHS(), bottom = expr.getRHS();
  if (expr.getKind() == AffineExprKind::CeilDiv)
    top = top + bottom - 1;
  Type exact = getExactType(top) == getExactType(bottom) ? getExactType(top)
                                                         : b.getI64Type();
  Value n = b.materialize(evaluate(top, exact), exact);
  Value d = b.materialize(evaluate(bottom, exact), exact);
  bool remainder = expr.getKind() == AffineExprKind::Mod;
  Value result;
  if (getBounds(top).low >= 0) {
    result =
        remainder ? b.make<arith::RemUIOp>(n, d) : b.make<arith::DivUIOp>(n, d);
  } else {
    // floor(n / d) is ~(~n / d) below zero.
    Value sign = b.make<arith::ShRSIOp>(n, exact.getIntOrFloatBitWidth() - 1);
    result = b.make<arith::XOrIOp>(
        b.make<arith::DivUIOp>(b.make<arith::XOrIOp>(n, sign), d), sign);
    if (remainder)
      result = b.make<arith::SubIOp>(n, b.make<arith::MulIOp>(result, d));
  }
  return {b.resize(result, type)};
}

Sum IndexEvaluator::evaluate(AffineExpr expr, Type type) {
  if (auto number = dyn_cast<AffineConstantExpr>(expr))
    return {{}, number.getValue()};
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary) {
    auto dim = dyn_cast<AffineDimExpr>(expr);
    Sum sum = dim ? dimValues[dim.getPosition()]
                  : symbolValues[cast<AffineSymbolExpr>(expr).getPosition()];
    return {b.resize(sum.base, type), sum.offset};
  }
  if (expr.getKind() != AffineExprKind::Add &&
      expr.getKind() != AffineExprKind::Mul)
    return divide(binary, type);
  Sum x = evaluate(binary.getLHS(), type), y = evaluate(binary.getRHS(), type);
  if (expr.getKind() == AffineExprKind::Add)
    return {b.add(x.base, y.base), x.offset + y.offset};
  if (!y.base)
    return {b.scale(x.base, y.offset), x.offset * y.offset};
  return {
      b.make<arith::MulIOp>(b.materialize(x, type), b.materialize(y, type))};
}

Sum Distributor::getSum(Value scalar) const {
  // Larger constants are left whole, so that sums of offsets cannot overflow.
  std::optional<int64_t> number = getConstantIntValue(scalar);
  if (number && llvm::isInt<30>(*number))
    return {{}, *number};
  auto found = sums.find(scalar);
  return found == sums.end() ? Sum{scalar} : found->second;
}

Value Distributor::remember(Sum sum) {
  Value scalar = b.materialize(sum, b.getI64Type());
  if (llvm::isInt<30>(sum.offset))
    sums[scalar] = sum;
  return scalar;
}

IndexEvaluator &Distributor::moveTo(IndexEvaluator &evaluator,
                                    const Layout &layout, ValueRange symbols,
                                    int64_t index) {
  evaluator.dimValues = getCoordinates(layout, index);
  evaluator.symbolValues.clear();
  for (Value symbol : symbols)
    evaluator.symbolValues.push_back(
        getSum(parts[symbol][isTile(symbol.getType()) ? index : 0]));
  return evaluator;
}

void Distributor::emit(AffineOp op) {
  Layout layout = getLayout(op.getType());
  AffineExpr expr = op.getMap().getResult(0);
  IndexEvaluator evaluator(b, op.getType().getShape(), op.getSymbols());
  Values elements;
  for (int64_t index = 0; index < layout.count(Source::Register); ++index) {
    Sum sum = moveTo(evaluator, layout, op.getSymbols(), index)
                  .evaluate(expr, b.getI64Type());
    elements.push_back(remember(sum));
  }
  bind(op, elements);
}

void Distributor::emitAffineScalar(Operation *op, AffineMap map) {
  SmallVector<AffineExpr> operands;
  for (unsigned position = 0; position < map.getNumInputs(); ++position)
    operands.push_back(b.getAffineSymbolExpr(position));
  IndexEvaluator evaluator(b, {}, op->getOperands());
  moveTo(evaluator, Layout(), op->getOperands(), 0);
  Value result;
  for (AffineExpr expr : map.getResults()) {
    expr = expr.replaceDimsAndSymbols(
        ArrayRef(operands).take_front(map.getNumDims()),
        ArrayRef(operands).drop_front(map.getNumDims()));
    Type type = evaluator.getExactType(expr);
    Value value = b.resize(b.materialize(evaluator.evaluate(expr, type), type),
                           b.getI64Type());
    if (!result)
      result = value;
    else if (isa<affine::AffineMinOp>(op))
      result = b.make<arith::MinSIOp>(result, value);
    else
      result = b.make<arith::MaxSIOp>(result, value);
  }
  bind(op->getResult(0), {result});
}

//===----------------------------------------------------------------------===//
// Element-wise ops
//===----------------------------------------------------------------------===//

/// The signed predicate that compares these operands as `op` does, if any.
static std::optional<CmpIPredicate> getSignedPredicate(arith::CmpIOp op) {
  constexpr int UnsignedToSigned = static_cast<int>(CmpIPredicate::ult) -
                                   static_cast<int>(CmpIPredicate::slt);
  if (op.getPredicate() < CmpIPredicate::ult)
    return op.getPredicate();
  if (getInterval(op.getLhs()).low < 0 || getInterval(op.getRhs()).low < 0)
    return std::nullopt;
  return static_cast<CmpIPredicate>(static_cast<int>(op.getPredicate()) -
                                    UnsignedToSigned);
}

/// An f32 holds the sum of two integers of this many bits exactly.
static constexpr unsigned ExactBits = 23;

/// Converts the shared base in two exact parts, so that an element costs two
/// additions, of which only the last rounds. Null if there is no such base.
Value Distributor::convertIndexToFloat(Value index) {
  Type real = b.getF32Type();
  auto number = [&](int64_t value) {
    return b.constant(b.getF32FloatAttr(static_cast<float>(value)));
  };
  if (auto magnitude = index.getDefiningOp<LLVM::AbsOp>()) {
    Value inner = convertIndexToFloat(magnitude.getIn());
    return inner ? math::AbsFOp::create(b, inner) : inner;
  }
  if (auto negation = index.getDefiningOp<arith::SubIOp>();
      negation && isZeroInteger(negation.getLhs())) {
    Value inner = convertIndexToFloat(negation.getRhs());
    return inner ? b.make<arith::SubFOp>(number(0), inner) : inner;
  }
  Sum sum = sums.lookup(index);
  if (!sum.base || !llvm::isInt<ExactBits>(sum.offset))
    return {};
  Value low = b.make<arith::AndIOp>(sum.base, (1 << ExactBits) - 1);
  Value high = b.make<arith::SubIOp>(sum.base, low);
  Value near = b.make<arith::AddFOp>(b.cast<arith::SIToFPOp>(real, low),
                                     number(sum.offset));
  return b.make<arith::AddFOp>(b.cast<arith::SIToFPOp>(real, high), near);
}

/// The masked position that `op` gives, hidden from LLVM. It would otherwise
/// move the first rounds of a hash of each of a thread's columns out of a loop,
/// and spill them all. A sum is left to see it, since its range rules out a
/// carry.
static Value keepInPlace(ThreadBuilder &b, Sum sum, Operation *op) {
  Value whole = b.materialize(sum, b.getI64Type());
  constexpr int64_t Few = 4;
  Type type = op->getResultTypes()[0];
  if (!sum.base || !op->getParentOfType<scf::ForOp>() || !isTile(type) ||
      getLayout(type).count(Source::Register) <= Few ||
      llvm::any_of(op->getUsers(), llvm::IsaPred<arith::AddIOp>))
    return whole;
  if (!getInterval(op->getOperand(0)).isWithin({0, INT32_MAX}))
    return b.keepNarrow(whole, op);
  return b.cast<arith::ExtUIOp>(
      b.getI64Type(), b.keepNarrow(b.resize(whole, b.getI32Type()), op));
}

/// A thread's indices differ by constants. Keeping those apart turns a mask's
/// 64-bit arithmetic into one 32-bit comparison with an immediate an element.
Value Distributor::emitOnIndices(Operation *op, ArrayRef<Value> operands) {
  if (isa<arith::SIToFPOp>(op) && getElement(op->getResultTypes()[0]).isF32()) {
    Interval bounds = getInterval(op->getOperand(0));
    return llvm::isInt<2 * ExactBits>(bounds.low) &&
                   llvm::isInt<2 * ExactBits>(bounds.high)
               ? convertIndexToFloat(operands[0])
               : Value();
  }
  if (isa<arith::AndIOp>(op) && sums.count(operands[0]))
    if (std::optional<int64_t> mask = getConstantIntValue(operands[1]))
      if (std::optional<Sum> masked = applyMask(sums[operands[0]], *mask))
        return keepInPlace(b, *masked, op);
  if (!isa<arith::AddIOp, arith::SubIOp, arith::CmpIOp>(op) ||
      !isTile(op->getResultTypes()[0]) ||
      !(sums.count(operands[0]) || sums.count(operands[1])))
    return {};
  Sum x = getSum(operands[0]), y = getSum(operands[1]);
  if (isa<arith::AddIOp>(op))
    return remember({b.add(x.base, y.base), x.offset + y.offset});
  if (isa<arith::SubIOp>(op))
    return remember({b.add(x.base, b.scale(y.base, -1)), x.offset - y.offset});
  std::optional<CmpIPredicate> predicate =
      getSignedPredicate(cast<arith::CmpIOp>(op));
  if (!predicate)
    return {};
  Type wide = b.getI64Type(), narrow = b.getI32Type();
  Interval left = getInterval(op->getOperand(0));
  Interval right = getInterval(op->getOperand(1));
  auto fits = [&](int64_t minuend, int64_t subtrahend) {
    return llvm::isInt<33>(minuend) && llvm::isInt<33>(subtrahend) &&
           llvm::isInt<32>(minuend - x.offset - subtrahend + y.offset);
  };
  auto cut = [&](Value base) {
    return b.materialize({b.resize(base, narrow)}, narrow);
  };
  // LLVM narrows what is plainly small by itself.
  bool small = left.isNarrow() && right.isNarrow();
  Value difference =
      !small && fits(left.low, right.high) && fits(left.high, right.low)
          ? b.make<arith::SubIOp>(cut(x.base), cut(y.base))
          : b.clamp(b.make<LLVM::SSubSat>(b.materialize({x.base}, wide),
                                          b.materialize({y.base}, wide)));
  return b.compare(*predicate,
                   small ? difference : b.keepNarrow(difference, op),
                   y.offset - x.offset);
}

static bool isApproximate(Operation *op) {
  return ncd::allows(op, arith::FastMathFlags::afn);
}

/// The intrinsic that stands for an f32 op, or nothing.
static StringRef getIntrinsic(Operation *op) {
  if (isa<math::Exp2Op>(op) && isApproximate(op))
    return "llvm.nvvm.ex2.approx.ftz.f32";
  if (isa<arith::DivFOp>(op) && isApproximate(op))
    return "llvm.nvvm.div.approx.ftz.f";
  if (isa<arith::DivFOp>(op) && ncd::allows(op, arith::FastMathFlags::arcp))
    return "llvm.nvvm.div.full";
  return {};
}

/// `op` on scalars of types that the GPU computes in.
static Value createNative(ThreadBuilder &b, Operation *op,
                          ArrayRef<Value> operands, Type type) {
  if (isa<arith::DivFOp>(op) && type.isF32() && isApproximate(op) &&
      matchPattern(operands[0], m_OneFloat()))
    return NVVM::RcpApproxFtzF32Op::create(b, type, operands[1]);
  if (StringRef name = getIntrinsic(op); type.isF32() && !name.empty())
    return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr(name),
                                         operands)
        .getResult(0);
  if (isa<math::TanhOp>(op) && type.isF32() && isApproximate(op))
    return LLVM::TanhOp::create(b, operands[0], LLVM::FastmathFlags::afn);
  // Upstream would call libdevice for these, which only costs compile time.
  if (isa<math::FmaOp>(op))
    return LLVM::FMAOp::create(b, operands[0], operands[1], operands[2]);
  if (isa<arith::MaxNumFOp>(op))
    return LLVM::MaxNumOp::create(b, operands[0], operands[1]);
  if (isa<arith::MinNumFOp>(op))
    return LLVM::MinNumOp::create(b, operands[0], operands[1]);

  if (Value result = createRareMath(b, op, operands))
    return result;

  OperationState state(b.getLoc(), op->getName(), operands, type);
  state.propertiesAttr = op->getPropertiesAsAttribute();
  return b.create(state)->getResult(0);
}

Value Distributor::emitScalar(Operation *op, ArrayRef<Value> operands) {
  Type from = getElement(op->getOperandTypes()[0]);
  Type to = getElement(op->getResultTypes()[0]), type = b.getRegisterType(to);
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return convertFloat(b, operands[0], from, to);
  if (isa<arith::IndexCastUIOp>(op) && to.isIndex())
    return b.cast<arith::ExtUIOp>(type, operands[0]);
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return b.resize(operands[0], type);
  if (isa<arith::BitcastOp>(op))
    return b.cast<arith::BitcastOp>(type, operands[0]);
  if (isa<arith::SelectOp>(op))
    return b.select(operands[0], operands[1], operands[2]);
  if (Value result = emitOnIndices(op, operands))
    return result;

  // fp8 has no arithmetic, and 16-bit floats have no math functions.
  int64_t widest =
      isa<math::MathDialect>(op->getDialect()) && !isa<math::FmaOp>(op) ? 2 : 1;
  auto isWidened = [&](Type scalar) {
    return isa<FloatType>(scalar) && getByteWidth(scalar) <= widest;
  };
  Values wide(operands);
  for (auto [value, original] : llvm::zip(wide, op->getOperandTypes()))
    if (isWidened(getElement(original)))
      value = convertFloat(b, value, getElement(original), b.getF32Type());
  if (!isWidened(to))
    return createNative(b, op, wide, type);
  return convertFloat(b, createNative(b, op, wide, b.getF32Type()),
                      b.getF32Type(), to);
}

void Distributor::emitElementwise(Operation *op) {
  if (isRareSubtraction(op))
    return emitUnlessNeutral<arith::SubFOp>(op, 0);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    // Each use tests the bits anew, or LLVM would give each a register.
    Values words = maskWords.lookup(operand);
    return words.empty() ? get(operand)
                         : unpackMask(b, b.pin(words), operand.getType());
  });
  Values elements = emitInPairs(b, kernel.getArch(), op, operands);
  for (size_t index = elements.size(); index < operands.back().size();
       ++index) {
    std::array<Value, 3> scalars;
    for (auto [scalar, tile] : llvm::zip(scalars, operands))
      scalar = tile[tile.size() == 1 ? 0 : index];
    // Broadcast operands repeat, and so then does the result.
    elements.push_back(
        b.once({op, nullptr, scalars[0], scalars[1], scalars[2]}, [&] {
          return emitScalar(op, ArrayRef(scalars).take_front(operands.size()));
        }));
  }
  if (Type type = op->getResultTypes()[0]; isWorthPacking(op))
    elements = unpackMask(
        b, maskWords[op->getResult(0)] = packMask(b, elements, type), type);
  bind(op->getResult(0), elements);
}

void Distributor::emit(SplatOp op) {
  bind(op, Values(getLayout(op.getType()).count(Source::Register),
                  getOne(op.getScalar())));
}

void Distributor::emit(BroadcastOp op) {
  Layout layout = getLayout(op.getType());
  Values source = get(op.getSource()), elements;
  for (int64_t index = 0; index < layout.count(Source::Register); ++index)
    elements.push_back(source[layout.splitRegister(index)[1 - op.getDim()]]);
  bind(op, elements);
}

void Distributor::emit(TransposeOp op) {
  Layout layout = getLayout(op.getType());
  Values source = get(op.getSource()), elements;
  for (int64_t index = 0; index < layout.count(Source::Register); ++index) {
    SmallVector<int64_t, 2> at = layout.splitRegister(index);
    elements.push_back(
        source[at[1] * layout[0].count(Source::Register) + at[0]]);
  }
  bind(op, elements);
}

void Distributor::emit(RescaleOp op) {
  emitUnlessNeutral<arith::MulFOp>(op, 1);
}

/// A warp skips the op if its second operand is `neutral` in all its threads.
template <typename Scalar>
void Distributor::emitUnlessNeutral(Operation *op, double neutral) {
  Values source = get(op->getOperand(0)), others = get(op->getOperand(1));
  Value usual = b.constant(b.getFloatAttr(others[0].getType(), neutral));
  Value differs;
  for (Value other : SetVector<Value>(others.begin(), others.end())) {
    Value own =
        arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, other, usual);
    differs = differs ? b.make<arith::OrIOp>(differs, own) : own;
  }
  Value any = NVVM::VoteSyncOp::create(b, b.getI1Type(), b.i32(-1), differs,
                                       NVVM::VoteSyncKind::any);
  Value result = op->getResult(0);
  auto apply = [&] {
    Values elements;
    for (auto [element, other] : llvm::zip(source, others))
      elements.push_back(b.make<Scalar>(element, other));
    bind(result, elements);
    return flatten(result);
  };
  unflatten(result, b.either(any, apply, flatten(op->getOperand(0))));
}
