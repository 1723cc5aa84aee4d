//===- Harness.h - Runs a few lines of PTX ----------------------*- C++ -*-===//
//
// A test writes only a kernel's body. It finds these ready:
//
//   %t            the thread's number
//   %in, %out     global buffers; word N of the first holds N
//   %mine, %own   this thread's word of each
//   %s, %slot     dynamic shared memory, and this thread's word of it
//   %bar          a place in shared memory for mbarriers
//   %map          the tensor map, if one is given
//   %first        true in thread 0
//
//===----------------------------------------------------------------------===//

#ifndef NCD_TEST_UNIT_SIMULATOR_HARNESS_H
#define NCD_TEST_UNIT_SIMULATOR_HARNESS_H

#include "ncd/Simulator/Im2col.h"

#include <gtest/gtest.h>

#include <numeric>

namespace ncd::sim {

inline const std::string prologue = R"(
.address_size 64
.extern .shared .align 1024 .b8 smem[];
.entry test(.param .u64 in, .param .u64 out, .param .align 64 .b8 map[128]) BOUNDS {
  .reg .pred %p<8>, %first;
  .reg .b16 %h<8>;
  .reg .b32 %r<64>, %t, %s, %slot, %bar;
  .reg .b64 %rd<16>, %in, %out, %mine, %own, %map;
  mov.u32 %t, %tid.x;
  setp.eq.u32 %first, %t, 0;
  ld.param.u64 %in, [in];
  ld.param.u64 %out, [out];
  mad.wide.u32 %mine, %t, 4, %in;
  mad.wide.u32 %own, %t, 4, %out;
  mov.u32 %s, smem;
  mad.lo.u32 %slot, %t, 4, %s;
  add.u32 %bar, %s, 16384;
  cvta.param.u64 %map, map;
)";

inline std::string replace(std::string text, std::string_view old,
                           std::string_view replacement) {
  size_t at = text.find(old);
  EXPECT_NE(at, text.npos) << old;
  return at == text.npos ? text : text.replace(at, old.size(), replacement);
}

/// A loop that waits for the phase of the given parity.
inline std::string waitFor(const std::string &barrier,
                           const std::string &parity) {
  return "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, "
         "[" +
         barrier + "], " + parity + "; @!done bra again; }\n";
}

/// Expects `action` to throw a fault of `kind` whose report has `words`.
template <typename Fn>
Fault expectFault(FaultKind kind, std::string_view words, Fn action) {
  try {
    action();
  } catch (const Fault &caught) {
    EXPECT_STREQ(getFaultName(caught.kind), getFaultName(kind))
        << caught.what();
    EXPECT_NE(std::string_view(caught.what()).find(words),
              std::string_view::npos)
        << caught.what() << "\nlacks: " << words;
    return caught;
  }
  ADD_FAILURE() << "no fault, but expected " << getFaultName(kind) << ": "
                << words;
  return {kind, ""};
}

struct TestKernel {
  static constexpr uint32_t words = 4096;

  struct Outcome {
    /// The output's words up to the last one written; a gap reads as 0.
    std::vector<uint32_t> out;
    Counters counted;
  };

  std::string getPTX() const {
    return ".version " + version + "\n.target " + target +
           replace(prologue, "BOUNDS", bounds) + body + "\n}\n";
  }

  Outcome run(Options settings = {.workLimit = 1 << 20}) const {
    Machine gpu(settings);
    std::vector<uint32_t> data(words);
    std::iota(data.begin(), data.end(), 0);
    Address in = gpu.allocate(4 * words, "in"),
            out = gpu.allocate(4 * words, "out");
    gpu.write(in, data.data(), 4 * words);
    Launch config{.grid = {blocks},
                  .block = {threads},
                  .cluster = Dim3{clusterSize},
                  .dynamicSharedBytes = 16384 + 64};
    config.addParameter(in);
    config.addParameter(out);
    std::optional<TensorMapSpec> spec = map;
    if (spec)
      spec->base = mapsOutput ? out : in;
    config.addParameter(!spec    ? TensorMap()
                        : pixels ? encodeIm2colMap(*spec, *pixels)
                                 : encodeTensorMap(*spec));
    Counters counted = gpu.launch(Module(getPTX()), "test", config);

    std::vector<uint8_t> written(4 * words);
    gpu.peek(data.data(), written.data(), out, 4 * words);
    while (!data.empty() && !written[4 * data.size() - 4])
      data.pop_back();
    return {data, counted};
  }

  TestKernel with(std::string_view old, std::string_view replacement) const {
    TestKernel changed = *this;
    changed.body = replace(body, old, replacement);
    return changed;
  }
  TestKernel on(std::string newTarget, std::string newVersion) const {
    TestKernel changed = *this;
    changed.target = std::move(newTarget);
    changed.version = std::move(newVersion);
    return changed;
  }
  TestKernel without(std::string_view old) const { return with(old, ""); }

  /// Whatever the schedule, word N of the output is `expected(n)`.
  template <typename Fn>
  void gives(size_t count, Fn expected) const {
    std::vector<uint32_t> wanted;
    for (uint32_t n = 0; n < count; ++n)
      wanted.push_back(expected(n));
    for (uint64_t seed = 0; seed < 8; ++seed)
      EXPECT_EQ(run({.seed = seed}).out, wanted);
  }

  /// Whatever the schedule, there is this fault, and it names its site.
  Fault faults(FaultKind kind, std::string_view text) const {
    std::optional<Fault> last;
    for (uint64_t seed = 0; seed < 8; ++seed) {
      last = expectFault(kind, text, [&] { run({seed, 1, 1 << 20}); });
      const FaultSite &site = last->site;
      EXPECT_TRUE(site.kernel == "test" && site.line && site.block &&
                  site.thread)
          << last->what();
    }
    return *last;
  }

  std::string body;
  uint32_t threads = 32, blocks = 1, clusterSize = 1;
  std::string bounds;
  std::optional<TensorMapSpec> map;
  std::optional<PixelBox> pixels;
  bool mapsOutput = false;
  std::string target = "sm_90a", version = "8.0";
};

} // namespace ncd::sim

#endif // NCD_TEST_UNIT_SIMULATOR_HARNESS_H
