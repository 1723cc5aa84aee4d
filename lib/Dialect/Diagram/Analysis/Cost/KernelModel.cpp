//===- KernelModel.cpp - What a kernel's costs depend on ------------------===//

#include "Digest.h"

#include "ncd/Support/Repeats.h"

#include <numeric>

using namespace mlir;

namespace ncd::diagram {

KernelModel::KernelModel(KernelOp kernel, const NominalSizes &sizes)
    : kernel(kernel), sizes(sizes) {
  Digest digest(*this);
  GroupOp group = kernel.getGroup();
  digest.addBlock(*group.getBody(), digest.addScope(Scope::Group, group, none));
  digest.finish();
}

double KernelModel::getElements(const Dims &tile,
                                const Binding &binding) const {
  double elements = 1;
  for (unsigned dim : tile)
    elements *= double(getTile(dim, binding));
  return elements;
}

int64_t KernelModel::getTile(const Variable &variable, size_t position,
                             const Binding &binding) const {
  int64_t tile = getTile(variable.dims[position], binding);
  return variable.packing.empty()
             ? tile
             : tile / std::gcd(tile, variable.packing[position]);
}

double KernelModel::getElements(const Variable &variable,
                                const Binding &binding) const {
  double elements = 1;
  for (size_t position = 0; position < variable.dims.size(); ++position)
    elements *= double(getTile(variable, position, binding));
  return elements;
}

double KernelModel::getElements(const Work &work,
                                const Binding &binding) const {
  double elements = getElements(work.dims, binding);
  for (auto [dim, ignored] : llvm::zip(work.dims, work.ignored))
    if (ignored)
      elements /= double(countRepeats(ignored, getTile(dim, binding)));
  return elements;
}

bool KernelModel::isWithin(unsigned scope, unsigned outer) const {
  while (scope != none && scope != outer)
    scope = scopes[scope].parent;
  return scope != none;
}

unsigned KernelModel::findDim(unsigned scope, StringAttr axis) const {
  // From the end, since a subloop's dim follows the one that it cuts.
  for (unsigned index = dims.size(); index-- > 0;)
    if (const Dim &dim = dims[index];
        dim.axis == axis && (dim.scope == none || isWithin(scope, dim.scope)))
      return index;
  return none;
}

KernelModel::Dims KernelModel::getEnclosingDims(unsigned scope) const {
  if (scope == none)
    return {};
  Dims result = getEnclosingDims(scopes[scope].parent);
  result.append(scopes[scope].dims);
  return result;
}

unsigned KernelModel::getStream(unsigned scope) const {
  while (scope != none && scopes[scope].kind != Scope::Stream)
    scope = scopes[scope].parent;
  return scope;
}

std::optional<Binding> KernelModel::getBinding() const {
  KernelOp op = kernel;
  Binding binding;
  for (const Parameter &parameter : parameters) {
    std::optional<int64_t> size = op.getParameter(parameter.name);
    if (!size)
      return std::nullopt;
    binding.sizes.push_back(*size);
  }
  binding.warps = op.getParameter("warps").value_or(binding.warps);
  binding.stages = op.getParameter("stages").value_or(binding.stages);
  binding.cluster = op.getParameter("cluster").value_or(binding.cluster);
  if (splittable != none)
    binding.splits = op.getParameter("splits").value_or(binding.splits);
  if (mayMergeInLaunch)
    binding.launches = op.getParameter("launches").value_or(binding.launches);
  return binding;
}

} // namespace ncd::diagram
