//===- PlanTest.cpp - Bundles, at given sizes -----------------------------===//

#include "ncd/Runtime/Plan.h"

#include "gtest/gtest.h"

using namespace ncd::runtime;
using Kind = Expr::Kind;
using Role = Buffer::Role;

static Expr dim(int64_t argument, int64_t axis) {
  return Expr::get(Kind::Dim, {argument, axis});
}

/// Takes one f16 matrix of any size.
static Bundle makeBundle() {
  return {
      .name = "f",
      .target = "sm_90a",
      .buffers = {{Role::Argument, ElementType::F16, {dim(0, 0), dim(0, 1)}}}};
}

static Plan planFor(const Bundle &bundle, const Shape &shape) {
  return cantFail(Plan::create(bundle, shape));
}

static std::string refusalOf(const Bundle &bundle, const Shape &shape) {
  return toString(Plan::create(bundle, shape).takeError());
}

TEST(Expr, RoundsEachDivisionItsOwnWay) {
  auto apply = [](Kind kind, int64_t a, int64_t b) {
    return Expr::get(kind, {a, b}).getConstant();
  };
  EXPECT_EQ(apply(Kind::Div, -7, 2), -3);
  EXPECT_EQ(apply(Kind::Rem, -7, 2), -1);
  EXPECT_EQ(apply(Kind::FloorDiv, -7, 2), -4);
  EXPECT_EQ(apply(Kind::Mod, -7, 2), 1);
  EXPECT_EQ(apply(Kind::CeilDiv, -7, 2), -3);
  EXPECT_EQ(apply(Kind::CeilDiv, 7, 2), 4);
  EXPECT_EQ(apply(Kind::CeilDiv, 0, 2), 0);
  EXPECT_EQ(apply(Kind::Div, INT64_MIN, -1), std::nullopt);
}

TEST(Plan, RefusesSizesThatMakeNoSense) {
  Bundle bundle = makeBundle();
  bundle.launches = {{.kernel = "k"}};
  Expr &blocks = bundle.launches[0].grid[0];
  blocks = Expr::get(Kind::Mul, {dim(0, 0), INT64_MAX});
  EXPECT_EQ(refusalOf(bundle, {2, 1}),
            "kernel k: the size mul(2, 9223372036854775807) overflows");
  EXPECT_EQ(
      refusalOf(bundle, {1, 1}),
      "kernel k: its grid of [9223372036854775807, 1, 1] is out of range");
  blocks = Expr::get(Kind::Div, {1, dim(0, 0)});
  EXPECT_EQ(refusalOf(bundle, {0, 1}),
            "kernel k: the size div(1, 0) divides by zero");
  blocks = dim(0, 2);
  EXPECT_EQ(refusalOf(bundle, {1, 1}),
            "kernel k: there is no axis 2 of an argument 0");
}

TEST(Plan, KeepsOnlyTheLaunchesThatTheSizesNeed) {
  Bundle bundle = makeBundle();
  // Its size would divide by zero where its alternative is not taken.
  bundle.buffers.push_back({Role::Temporary,
                            ElementType::I8,
                            {Expr::get(Kind::Div, {1024, dim(0, 0)})}});
  bundle.launches = {{.kernel = "guarded",
                      .when = Expr::get(Kind::Lt, {0, dim(0, 0)}),
                      .parameters = {PointerParameter{1}}},
                     {.kernel = "columns", .grid = {dim(0, 1), 1, 1}}};
  Plan noRows = planFor(bundle, {0, 3});
  ASSERT_EQ(noRows.steps.size(), 1u);
  EXPECT_EQ(noRows.steps[0].kernel, "columns");
  EXPECT_EQ(noRows.workspaceBytes, 0u);
  Plan noColumns = planFor(bundle, {2, 0});
  ASSERT_EQ(noColumns.steps.size(), 1u);
  EXPECT_EQ(noColumns.steps[0].kernel, "guarded");
  EXPECT_EQ(noColumns.workspaceBytes, 512u);
}

TEST(Plan, SharesTheWorkspaceByLifetime) {
  Bundle bundle = makeBundle();
  // A chain: each launch reads one buffer and writes the next.
  for (int64_t bytes : {1000, 100, 700, 2000}) {
    size_t next = bundle.buffers.size();
    bundle.buffers.push_back({Role::Temporary, ElementType::I8, {bytes}});
    bundle.launches.push_back(
        {.parameters = {PointerParameter{next - 1}, PointerParameter{next}}});
  }
  Plan plan = planFor(bundle, {1, 1});
  EXPECT_EQ(plan.buffers[1].offset, 0u);
  EXPECT_EQ(plan.buffers[2].offset, 1024u);
  EXPECT_EQ(plan.buffers[3].offset, 0u);
  EXPECT_EQ(plan.buffers[4].offset, 768u);
  EXPECT_EQ(plan.workspaceBytes, 768u + 2048u);
}

TEST(Plan, PutsTensorMapsInTheDriversTerms) {
  Bundle bundle = makeBundle();
  bundle.launches = {
      {.kernel = "k",
       .parameters = {TensorMapParameter{.sizes = {dim(0, 0), dim(0, 1)},
                                         .strides = {dim(0, 1), 1},
                                         .box = {16, 64}}}}};
  auto mapFor = [&](const Shape &shape) {
    return std::get<Plan::TensorMap>(
        planFor(bundle, shape).steps[0].parameters[0]);
  };
  using Sizes = std::vector<uint64_t>;
  TensorMapSpec spec = mapFor({100, 72}).spec;
  EXPECT_EQ(spec.sizes, (Sizes{72, 100}));
  EXPECT_EQ(spec.byteStrides, Sizes{144});
  EXPECT_EQ(spec.box, (std::vector<uint32_t>{64, 16}));
  EXPECT_EQ(mapFor({1, 3}).spec.byteStrides, Sizes{16});

  Plan::TensorMap empty = mapFor({0, 72});
  EXPECT_EQ(empty.buffer, std::nullopt);
  EXPECT_EQ(empty.spec.sizes, (Sizes{1, 1}));

  std::get<TensorMapParameter>(bundle.launches[0].parameters[0]).offset = 8;
  EXPECT_EQ(refusalOf(bundle, {2, 8}),
            "kernel k: a tensor map with sizes [2, 8] and strides [8, 1] does "
            "not describe rows of argument 0");
}

static std::string print(const Bundle &bundle) {
  std::string text;
  llvm::raw_string_ostream os(text);
  bundle.print(os);
  return text;
}

TEST(Bundle, KeepsItsTextAndData) {
  Bundle bundle = makeBundle();
  bundle.name = "\"é\\\n";
  bundle.buffers.push_back(
      {Role::Constant, ElementType::I8, {3}, {}, {'\0', '\xff', '"'}});
  Bundle copy = cantFail(Bundle::parse(print(bundle)));
  EXPECT_EQ(copy.name, bundle.name);
  EXPECT_EQ(copy.buffers[1].data, bundle.buffers[1].data);
  EXPECT_EQ(print(copy), print(bundle));
}

TEST(Bundle, NamesTheDamage) {
  Bundle bundle = makeBundle();
  bundle.launches = {{.kernel = "k", .parameters = {PointerParameter{0}}}};
  auto refusalWith = [&](StringRef from, const std::string &to) {
    std::string text = print(bundle);
    text.replace(text.find(from), from.size(), to);
    return toString(Bundle::parse(text).takeError());
  };
  EXPECT_EQ(refusalWith("\"version\": 1", "\"version\": 4"),
            "the bundle has format version 4, and this runtime reads up to 3; "
            "use a newer runtime, or compile again");
  EXPECT_EQ(refusalWith("f16", "f17"),
            "damaged bundle: unknown element type at bundle.buffers[0].type");
  EXPECT_EQ(refusalWith("\"buffer\":0", "\"buffer\":1"),
            "damaged bundle: parameter 0 of k: there is no buffer 1");
  EXPECT_EQ(refusalWith("\"dim\",0,1", "\"dim\",0"),
            "damaged bundle: wrong number of operands at "
            "bundle.buffers[0].shape[1]");
  EXPECT_EQ(refusalWith("argument", "constant"),
            "damaged bundle: constant 0: a constant's shape must be static");
  EXPECT_EQ(refusalWith("[", std::string(100000, '[')),
            "damaged bundle: it nests more than 256 deep");
}

TEST(Plan, KeepsSmallCountersThatLiveOneAtATime) {
  Bundle bundle = makeBundle();
  Buffer counters{.type = ElementType::I32,
                  .shape = {dim(0, 0)},
                  .zeroed = true,
                  .leftZeroed = true};
  bundle.buffers.insert(bundle.buffers.end(), 3, counters);
  bundle.launches = {
      {.kernel = "a", .parameters = {PointerParameter{1}, PointerParameter{2}}},
      {.kernel = "b", .parameters = {PointerParameter{3}}}};
  Plan plan = planFor(bundle, {512, 1});
  EXPECT_TRUE(plan.buffers[1].kept);
  EXPECT_FALSE(plan.buffers[2].kept);
  EXPECT_TRUE(plan.buffers[3].kept);
  EXPECT_FALSE(planFor(bundle, {513, 1}).buffers[1].kept);
}
