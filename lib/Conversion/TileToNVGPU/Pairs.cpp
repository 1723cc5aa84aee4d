//===- Pairs.cpp - Instructions that take two narrow elements -------------===//

#include "Pairs.h"

#include "ncd/Support/Marks.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ncd::tile;

Value ncd::tile::permuteBytes(ThreadBuilder &b, Value low, Value high,
                              Value choice) {
  return LLVM::CallIntrinsicOp::create(b, b.getI32Type(),
                                       b.getStringAttr("llvm.nvvm.prmt"),
                                       ValueRange{low, high, choice})
      .getResult(0);
}

/// The targets that multiply fp8 also convert it.
static bool convertsFp8(const ncd::Arch &arch) {
  return llvm::any_of(arch.instructions, [](const auto &instruction) {
    return instruction.operands == ncd::MatrixInstruction::Fp8;
  });
}

static StringRef getPairName(Type fp8) {
  return isa<Float8E5M2Type>(fp8) ? "e5m2x2" : "e4m3x2";
}

static Values widenFp8(ThreadBuilder &b, ArrayRef<Value> pair, Type from,
                       Type to) {
  std::string text =
      llvm::formatv("cvt.rn.f16x2.{0} $0, $1;", getPairName(from));
  Values halves = b.unpack(b.instruction(text, b.getI32Type(), b.pack(pair)),
                           b.getF16Type());
  for (Value &half : halves)
    half = convertFloat(b, half, b.getF16Type(), to);
  return halves;
}

/// The instruction stops at the largest finite number. The code after that one
/// is what `arith.truncf` overflows to: e5m2's infinity, or e4m3's NaN.
static Values narrowToFp8(ThreadBuilder &b, ArrayRef<Value> pair, Type from,
                          Type to, bool mayOverflow) {
  auto singles = llvm::map_to_vector(pair, [&](Value value) {
    return convertFloat(b, value, from, b.getF32Type());
  });
  // The first input goes to the upper byte.
  std::string text =
      llvm::formatv("cvt.rn.satfinite.{0}.f32 $0, $2, $1;", getPairName(to));
  Value bytes = b.instruction(text, b.getI16Type(), singles)[0];
  // A tie goes to the even code, which for e5m2 is the infinity.
  auto [test, halfway] = isa<Float8E5M2Type>(to)
                             ? std::pair(arith::CmpFPredicate::OGE, 61440.0F)
                             : std::pair(arith::CmpFPredicate::OGT, 464.0F);
  for (size_t place = 0; mayOverflow && place < 2; ++place) {
    Value overflows =
        arith::CmpFOp::create(b, test, math::AbsFOp::create(b, singles[place]),
                              b.constant(b.getF32FloatAttr(halfway)));
    bytes =
        b.select(overflows,
                 b.make<arith::AddIOp>(bytes, int64_t(1) << 8 * place), bytes);
  }
  return b.unpack(bytes, b.getI8Type());
}

/// Whether the first two elements are the halves of one register.
static bool comesInPairs(ArrayRef<Value> elements) {
  auto word = elements[0].getDefiningOp<vector::ToElementsOp>();
  return word && llvm::equal(word.getResults(), elements.take_front(2));
}

/// One instruction rounds two floats into the halves of a register.
static bool isJustRounded(ArrayRef<Value> elements) {
  return elements[0].getDefiningOp<arith::TruncFOp>() != nullptr;
}

/// The `arith.andi` on words whose halves these are, if any.
static arith::AndIOp findMasking(ArrayRef<Value> pair) {
  if (!comesInPairs(pair))
    return {};
  auto cast =
      pair[0].getDefiningOp()->getOperand(0).getDefiningOp<LLVM::BitcastOp>();
  return cast ? cast.getArg().getDefiningOp<arith::AndIOp>() : nullptr;
}

static Values applyToWords(ThreadBuilder &b, Operation *op,
                           ArrayRef<ArrayRef<Value>> pairs, Type element) {
  if (isa<arith::BitcastOp>(op))
    return b.unpack(b.pack(pairs[0]), element);
  if (isa<arith::ExtUIOp>(op)) {
    Value bytes = b.cast<arith::ExtUIOp>(b.getI32Type(), b.pack(pairs[0])[0]);
    return b.unpack(permuteBytes(b, bytes, b.i32(0), b.i32(0x4140)), element);
  }
  // ptxas joins two logical ops only if at most one has a constant.
  if (auto masked = findMasking(pairs[0]); masked && isa<arith::XOrIOp>(op))
    return b.unpack(
        b.instruction("lop3.b32 $0, $1, $2, $3, 0x6a;", b.getI32Type(),
                      {masked.getLhs(), masked.getRhs(), b.pack(pairs[1])[0]}),
        element);
  Type type =
      element.isInteger() ? Type(b.getI32Type()) : VectorType::get(2, element);
  OperationState state(b.getLoc(), op->getName());
  for (ArrayRef<Value> pair : pairs)
    state.addOperands(b.cast<LLVM::BitcastOp>(type, b.pack(pair)[0]));
  state.addTypes(type);
  state.propertiesAttr = op->getPropertiesAsAttribute();
  return b.unpack(
      b.cast<LLVM::BitcastOp>(b.getI32Type(), b.create(state)->getResult(0)),
      element);
}

Values ncd::tile::emitInPairs(ThreadBuilder &b, const Arch &arch, Operation *op,
                              ArrayRef<Values> operands) {
  Type from = getElement(op->getOperandTypes()[0]);
  Type to = getElement(op->getResultTypes()[0]);
  size_t count = operands.front().size();
  if (count % 2 != 0)
    return {};
  bool widens = isa<arith::ExtFOp>(op) && from.isFloat(8);
  bool narrows = isa<arith::TruncFOp>(op) && to.isFloat(8);
  bool logical = isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op);
  bool follows = isa<arith::BitcastOp, arith::ExtUIOp, arith::AddFOp,
                     arith::SubFOp, arith::MulFOp>(op) &&
                 !from.isInteger(1) &&
                 (llvm::any_of(operands, comesInPairs) ||
                  llvm::all_of(operands, isJustRounded));
  if (widens || narrows ? !convertsFp8(arch) || from.isF64()
                        : getByteWidth(to) != 2 || !(logical || follows))
    return {};

  Values results;
  for (size_t first = 0; first < count; first += 2) {
    auto pairs = llvm::map_to_vector(operands, [&](const Values &elements) {
      return ArrayRef(elements).slice(first, 2);
    });
    llvm::append_range(
        results, widens ? widenFp8(b, pairs[0], from, to)
                 : narrows
                     ? narrowToFp8(b, pairs[0], from, to,
                                   !allows(op, arith::FastMathFlags::ninf))
                     : applyToWords(b, op, pairs, to));
  }
  return results;
}
