//===- Hedges.cpp - Cases that a search also provides for -----------------===//

#include "Hedges.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {

bool hasGuessedBatch(const KernelModel &model) {
  const KernelModel::Dims &group = model.scopes.front().dims;
  if (group.empty())
    return false;
  const KernelModel::Dim &batch = model.dims[group.front()];
  auto module = model.kernel->getParentOfType<ModuleOp>();
  auto named = module->getAttrOfType<DictionaryAttr>(NominalSizes::attrName);
  return batch.dynamic && !batch.isTiled() && batch.size == typicalSize &&
         !(named && named.contains(batch.axis));
}

Hedger::Hedger(const KernelModel &model, int64_t sms) : model(model), sms(sms) {
  if (model.splittable == KernelModel::none || !hasGuessedBatch(model))
    return;
  NominalSizes nominal = model.sizes;
  nominal.set(model.dims[model.scopes.front().dims.front()].axis, 1);
  counter.emplace(single.emplace(model.kernel, nominal), Counter::Quick);
}

std::optional<Hedge> Hedger::find(const Binding &binding,
                                  const Counts &counts) {
  if (counts.crowded > 0) {
    Hedge hedge{model, counts, counts.visits.front() / counts.sharers, 0.5};
    hedge.counts.longest[model.splittable] = counts.crowded;
    return hedge;
  }
  if (!single || !counter)
    return std::nullopt;
  if (counted.visits.empty() || sizes != binding.sizes)
    counted = counter->count(binding);
  sizes = binding.sizes;
  if (counted.visits.front() > double(sms) / 2)
    return std::nullopt;
  return Hedge{*single, counted, counted.visits.front(), 0.1};
}

} // namespace ncd
