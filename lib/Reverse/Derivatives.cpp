//===- Derivatives.cpp - The derivative of each scalar op -----------------===//

#include "Derivatives.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace ncd::diagram::reversing {
namespace {

/// A float, with operators that build ops, so that the rules read as formulas.
struct Real {
  ImplicitLocOpBuilder *builder = nullptr;
  Value value;

  template <typename Op, typename... Others>
  Real then(Others... others) const {
    return {builder, Op::create(*builder, value, others.value...)};
  }
  Real constant(double number) const {
    return {builder, arith::ConstantOp::create(
                         *builder, FloatAttr::get(value.getType(), number))};
  }
  Value compare(arith::CmpFPredicate predicate, Real other) const {
    return arith::CmpFOp::create(*builder, predicate, value, other.value);
  }
  Real where(Value condition, Real otherwise) const {
    return {builder, arith::SelectOp::create(*builder, condition, value,
                                             otherwise.value)};
  }

  Real operator-() const { return then<arith::NegFOp>(); }
  Real operator+(Real other) const { return then<arith::AddFOp>(other); }
  Real operator-(Real other) const { return then<arith::SubFOp>(other); }
  Real operator*(Real other) const { return then<arith::MulFOp>(other); }
  Real operator/(Real other) const { return then<arith::DivFOp>(other); }
  Real operator+(double number) const { return *this + constant(number); }
  Real operator*(double number) const { return *this * constant(number); }
};

} // namespace

using Predicate = arith::CmpFPredicate;
using std::numbers::ln10, std::numbers::ln2, std::numbers::inv_sqrtpi;

/// -1, 0 or 1 times `dy`.
static Real timesSign(Real dy, Real x) {
  Real zero = x.constant(0);
  Real notAbove = (-dy).where(x.compare(Predicate::OLT, zero), zero);
  return dy.where(x.compare(Predicate::OGT, zero), notAbove);
}

static Real differentiateUnary(Operation *op, Real x, Real y, Real dy) {
  auto square = [](Real a) { return a * a; };
  auto oneMinusSquare = [&](Real a) { return -square(a) + 1; };
  auto bell = [&] {
    return (-square(x)).then<math::ExpOp>() * (2 * inv_sqrtpi);
  };
  return llvm::TypeSwitch<Operation *, Real>(op)
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return dy; })
      .Case([&](arith::NegFOp) { return -dy; })
      .Case([&](math::AbsFOp) { return timesSign(dy, x); })
      .Case([&](math::ExpOp) { return dy * y; })
      .Case([&](math::Exp2Op) { return dy * y * ln2; })
      .Case([&](math::ExpM1Op) { return dy * x.then<math::ExpOp>(); })
      .Case([&](math::LogOp) { return dy / x; })
      .Case([&](math::Log2Op) { return dy / (x * ln2); })
      .Case([&](math::Log10Op) { return dy / (x * ln10); })
      .Case([&](math::Log1pOp) { return dy / (x + 1); })
      .Case([&](math::SqrtOp) { return dy / (y * 2); })
      .Case([&](math::RsqrtOp) { return dy * (y * -0.5 / x); })
      .Case([&](math::CbrtOp) { return dy / (square(y) * 3); })
      .Case([&](math::SinOp) { return dy * x.then<math::CosOp>(); })
      .Case([&](math::CosOp) { return -(dy * x.then<math::SinOp>()); })
      .Case([&](math::TanOp) { return dy * (square(y) + 1); })
      .Case([&](math::SinhOp) { return dy * x.then<math::CoshOp>(); })
      .Case([&](math::CoshOp) { return dy * x.then<math::SinhOp>(); })
      .Case([&](math::TanhOp) { return dy * oneMinusSquare(y); })
      .Case([&](math::AsinOp) {
        return dy * oneMinusSquare(x).then<math::RsqrtOp>();
      })
      .Case([&](math::AcosOp) {
        return -(dy * oneMinusSquare(x).then<math::RsqrtOp>());
      })
      .Case([&](math::AtanOp) { return dy / (square(x) + 1); })
      .Case([&](math::AsinhOp) {
        return dy * (square(x) + 1).then<math::RsqrtOp>();
      })
      .Case([&](math::AcoshOp) {
        return dy * (square(x) + -1).then<math::RsqrtOp>();
      })
      .Case([&](math::AtanhOp) { return dy / oneMinusSquare(x); })
      .Case([&](math::ErfOp) { return dy * bell(); })
      .Case([&](math::ErfcOp) { return -(dy * bell()); })
      .Default(Real());
}

/// Equal operands share the cotangent. `loses` says when `own` gets none.
static Real differentiateChoice(Predicate loses, Real own, Real other,
                                Real dy) {
  Real shared = (dy * 0.5).where(own.compare(Predicate::OEQ, other), dy);
  return dy.constant(0).where(own.compare(loses, other), shared);
}

static Real differentiatePower(bool base, Real a, Real b, Real y, Real dy) {
  Real zero = dy.constant(0);
  Real slope =
      base ? b * a.then<math::PowFOp>(b + -1) : y * a.then<math::LogOp>();
  return zero.where((base ? b : y).compare(Predicate::OEQ, zero), dy * slope);
}

static Real differentiateBinary(Operation *op, bool first, Real a, Real b,
                                Real y, Real dy) {
  Real own = first ? a : b, other = first ? b : a;
  auto choose = [&](Predicate loses) {
    return differentiateChoice(loses, own, other, dy);
  };
  auto unlessNaN = [&](Real share) {
    return share.where(own.compare(Predicate::ORD, own), dy.constant(0));
  };
  return llvm::TypeSwitch<Operation *, Real>(op)
      .Case([&](arith::AddFOp) { return dy; })
      .Case([&](arith::SubFOp) { return first ? dy : -dy; })
      .Case([&](arith::MulFOp) { return dy * other; })
      .Case([&](arith::DivFOp) { return first ? dy / b : -(dy * y / b); })
      .Case([&](arith::RemFOp) {
        return first ? dy : -(dy * (a / b).then<math::TruncOp>());
      })
      .Case([&](arith::MaximumFOp) { return choose(Predicate::OLT); })
      .Case([&](arith::MinimumFOp) { return choose(Predicate::OGT); })
      .Case([&](arith::MaxNumFOp) { return unlessNaN(choose(Predicate::OLT)); })
      .Case([&](arith::MinNumFOp) { return unlessNaN(choose(Predicate::OGT)); })
      .Case(
          [&](math::PowFOp) { return differentiatePower(first, a, b, y, dy); })
      .Case([&](math::FPowIOp) {
        ImplicitLocOpBuilder &builder = *a.builder;
        Value power =
            arith::SIToFPOp::create(builder, a.value.getType(), b.value);
        return differentiatePower(true, a, {&builder, power}, y, dy);
      })
      .Case([&](math::Atan2Op) {
        Real squares = a * a;
        squares = squares + b * b;
        return dy * (first ? b : -a) / squares;
      })
      .Case([&](math::CopySignOp) {
        return first ? timesSign(timesSign(dy, a), y) : dy.constant(0);
      })
      .Default(Real());
}

static Real differentiateTernary(Operation *op, unsigned operand,
                                 ArrayRef<Real> x, Real y, Real dy) {
  Real zero = dy.constant(0);
  if (isa<arith::SelectOp>(op))
    return operand == 1 ? dy.where(x[0].value, zero)
                        : zero.where(x[0].value, dy);
  if (isa<math::FmaOp>(op))
    return operand == 2 ? dy : dy * x[1 - operand];
  if (!isa<math::ClampFOp>(op))
    return {};
  if (operand == 0)
    return dy.where(x[0].compare(Predicate::OEQ, y), zero);
  return dy.where(
      x[0].compare(operand == 1 ? Predicate::OLT : Predicate::OGT, x[operand]),
      zero);
}

Value differentiate(ImplicitLocOpBuilder &builder, Operation *op,
                    unsigned operand, ValueRange x, Value y, Value dy) {
  auto wrap = [&](Value value) { return Real{&builder, value}; };
  SmallVector<Real> operands = llvm::map_to_vector(x, wrap);
  if (x.size() == 1)
    return differentiateUnary(op, operands[0], wrap(y), wrap(dy)).value;
  if (x.size() == 2)
    return differentiateBinary(op, operand == 0, operands[0], operands[1],
                               wrap(y), wrap(dy))
        .value;
  return differentiateTernary(op, operand, operands, wrap(y), wrap(dy)).value;
}

bool isPiecewiseConstant(Operation *op) {
  return isa<arith::CmpFOp, arith::CmpIOp, arith::FPToSIOp, arith::FPToUIOp,
             math::CeilOp, math::FloorOp, math::RoundOp, math::RoundEvenOp,
             math::TruncOp, math::IsFiniteOp, math::IsInfOp, math::IsNaNOp,
             math::IsNormalOp>(op);
}

} // namespace ncd::diagram::reversing
