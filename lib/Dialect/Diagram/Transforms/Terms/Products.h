//===- Products.h - Sums of products as contractions ------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_PRODUCTS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_PRODUCTS_H

#include "Terms.h"

namespace ncd::diagram {

/// The sum of `lhs * rhs`, as a contraction if that could be a matrix product.
Term sumProducts(Graph &graph, Term lhs, Term rhs, AxisSet over,
                 mlir::Type type);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_PRODUCTS_H
