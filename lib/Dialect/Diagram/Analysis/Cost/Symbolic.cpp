//===- Symbolic.cpp - A kernel's costs as formulas ------------------------===//

#include "ncd/Dialect/Diagram/Analysis/Cost/Symbolic.h"

#include <set>

using namespace mlir;

namespace ncd::diagram {

using Powers = Formula::Powers;
constexpr unsigned none = KernelModel::none;
static const char *const memorySymbol = "M";

/// An axis that is named M must not be taken for the memory.
static std::string getSymbol(StringAttr axis) {
  return axis == memorySymbol ? "|M|" : axis.str();
}

/// An axis that plays two roles has two names in a kernel. One that is held
/// whole goes by the name that it has in the arrays that it indexes.
static StringAttr getOriginalName(const KernelModel &model,
                                  const KernelModel::Dim &dim) {
  for (const KernelModel::Transfer &transfer : model.transfers) {
    IndexedOp op = transfer.op;
    for (auto [axis, expr] :
         llvm::zip(op.getWholeType().getAxes(), op.getMap().getResults())) {
      auto index = dyn_cast<AffineDimExpr>(expr);
      unsigned namesake = model.findDim(0, axis.name);
      if (index &&
          op.getPartType().getAxes()[index.getPosition()].name == dim.axis &&
          axis.size == dim.size && namesake != none &&
          model.dims[namesake].size == dim.size)
        return axis.name;
    }
  }
  return dim.axis;
}

Formula getTileFormula(const KernelModel &model,
                       const KernelModel::Dims &tile) {
  Formula size(1);
  for (unsigned index : tile) {
    const KernelModel::Dim &dim = model.dims[index];
    size *= dim.parameter != none
                ? Formula::symbol(model.parameters[dim.parameter].name)
            : dim.scope == none
                ? Formula::symbol(getSymbol(getOriginalName(model, dim)))
                : Formula(double(dim.fixedTile));
  }
  return size;
}

Formula::Values withBinding(Formula::Values values, const KernelModel &model,
                            const Binding &binding) {
  for (auto [parameter, size] : llvm::zip(model.parameters, binding.sizes))
    values[parameter.name.str()] = double(size);
  return values;
}

/// How often a scope runs.
static Formula getVisits(const KernelModel &model, unsigned scope) {
  if (model.scopes[scope].rare)
    return {};
  Formula visits(1);
  Formula::Values unused;
  for (unsigned dim : model.getEnclosingDims(scope)) {
    unsigned outer = model.dims[dim].outer;
    visits *= (outer == none ? Formula::symbol(getSymbol(model.dims[dim].axis))
                             : getTileFormula(model, {outer})) *
              getTileFormula(model, {dim}).power(-1, unused);
  }
  for (; scope != none; scope = model.scopes[scope].parent)
    if (auto stream = dyn_cast<StreamOp>(model.scopes[scope].op);
        stream && stream.getSplit())
      visits *=
          Formula(1, {{getSymbol(stream.getSplitAttr().getAxis().name), -1}});
  return visits;
}

static Formula getWeight(const KernelModel::Variable &variable,
                         SymbolicCost::Unit unit) {
  return Formula(
      (unit == SymbolicCost::Bytes ? double(variable.elementBytes) : 1) /
      double(variable.countSharers()));
}

/// The arrays of a level that are alive where they are largest together, which
/// is judged with every parameter at the same size.
static Formula getLargestColumn(const KernelModel &model, Level level,
                                SymbolicCost::Unit unit) {
  Binding typical;
  typical.sizes.assign(model.parameters.size(), 64);
  auto isHeld = [&](unsigned index, unsigned at) {
    const KernelModel::Variable &variable = model.variables[index];
    bool inPlace = llvm::any_of(model.products, [&](const auto &product) {
      return product.result == index && product.accumulates;
    });
    return variable.level == level && !variable.free && !inPlace &&
           !variable.dims.empty() && variable.born <= at &&
           at < variable.dies + (level == Level::Shared);
  };
  std::pair<double, unsigned> fullest;
  for (unsigned at = 0; at < model.scopes.front().end; ++at) {
    double held = 0;
    for (auto [index, variable] : llvm::enumerate(model.variables))
      if (isHeld(index, at))
        held += model.getElements(variable.dims, typical) *
                double(variable.elementBytes);
    if (held > fullest.first)
      fullest = {held, at};
  }
  Formula column;
  for (auto [index, variable] : llvm::enumerate(model.variables))
    if (isHeld(index, fullest.second))
      column +=
          getTileFormula(model, variable.dims) * getWeight(variable, unit);
  return column;
}

/// Writes a formula as a sum over products of parameters, each with a
/// coefficient in the axes.
static std::map<Powers, Formula> collect(const Formula &formula,
                                         const KernelModel &model) {
  std::map<Powers, Formula> result;
  for (auto [powers, number] : formula.getTerms()) {
    Powers axes = powers, parameters;
    for (const KernelModel::Parameter &parameter : model.parameters)
      parameters.insert(axes.extract(parameter.name.str()));
    result[parameters] += Formula(number, axes);
  }
  return result;
}

/// With H = fixed + Σ a_i / G_i, where the G_i are products that share no size,
/// and M ≥ C·Π G_i, the mean of the k terms is least when they are equal:
/// H* = fixed + k·(C·Π a_i / M)^(1/k). Other sizes are taken to be negligible.
static std::optional<TransferBound> findBound(const SymbolicCost &cost,
                                              const KernelModel &model) {
  TransferBound bound{.values = cost.values};
  std::map<Powers, Formula> terms = collect(cost.transfers, model);
  bound.fixed = terms[{}];
  terms.erase(Powers());
  if (terms.empty())
    return bound;

  Powers all;
  Formula product(1);
  for (const auto &[sizes, coefficient] : terms) {
    for (const auto &[name, exponent] : sizes)
      if (exponent != -1 || !all.try_emplace(name, 1).second)
        return std::nullopt;
    product *= coefficient;
  }
  Formula held = collect(cost.memory, model)[all];
  if (held.isZero())
    return std::nullopt;
  bound.beta = 1 / double(terms.size());
  Formula each = (product * held).power(bound.beta, bound.values);
  bound.alpha = Formula(double(terms.size())) * each;
  for (const auto &[sizes, coefficient] : terms) {
    Formula best = terms.size() == 1
                       ? held.power(-1, bound.values)
                       : coefficient * each.power(-1, bound.values);
    bound.bestSizes.emplace_back(
        Formula(1, sizes).power(-1, bound.values).str(),
        best * Formula(1, {{memorySymbol, bound.beta}}));
  }
  return bound;
}

SymbolicCost::SymbolicCost(const KernelModel &model, Unit unit)
    : sharedMemory(getLargestColumn(model, Level::Shared, unit)),
      registerMemory(getLargestColumn(model, Level::Registers, unit)) {
  for (const KernelModel::Dim &dim : model.dims)
    values[getSymbol(dim.axis)] = double(dim.size);
  for (const KernelModel::Transfer &transfer : model.transfers) {
    const KernelModel::Variable &variable = model.variables[transfer.variable];
    Formula piece =
        getTileFormula(model, transfer.dims) * getWeight(variable, unit);
    memory += piece;
    (variable.level == Level::Shared ? sharedTransfers : registerTransfers) +=
        piece * getVisits(model, transfer.scope);
  }
  transfers = sharedTransfers + registerTransfers;
  for (const KernelModel::Product &product : model.products)
    flops += Formula(2) * getVisits(model, product.scope) *
             getTileFormula(model, {product.m, product.n, product.k});
  bound = findBound(*this, model);
}

Formula TransferBound::getFormula() const {
  return fixed + alpha * Formula(1, {{memorySymbol, -beta}});
}

double TransferBound::getVariable(double memory) const {
  return alpha.evaluate(values) * std::pow(memory, -beta);
}

double TransferBound::getMemoryFor(double transfers) const {
  return alpha.isZero()
             ? 0
             : std::pow(alpha.evaluate(values) / transfers, 1 / beta);
}

double TransferBound::getClusterSaving(double memory, double size,
                                       double globalRate,
                                       double clusterRate) const {
  return (1 / globalRate - 1 / clusterRate) *
         (getVariable(memory) - getVariable(size * memory));
}

} // namespace ncd::diagram
