//===- Warpgroup.cpp - wgmma and setmaxnreg -------------------------------===//
//
// The four warps of a warpgroup meet at each of these instructions, and the
// last to arrive executes it for all. Meeting does not order their memory
// accesses.
//
//===----------------------------------------------------------------------===//

#include "Instructions/BulkCopy.h"
#include "Instructions/TensorCore.h"

namespace ncd::sim {

static Warpgroup &getState(const Warp &w) {
  return w.parent.warpgroups[w.index / 4];
}

/// Returns true to the last warp to arrive.
static bool meet(Warp &w) {
  std::span<Warp> warps = w.parent.getWarpgroup(w);
  Warpgroup &group = getState(w);
  if (group.arrived) {
    const Warp &other = warps[firstLane(group.arrived)];
    if (other.getPC() != w.getPC())
      w.fail(FaultKind::Divergence,
             concat("all warps of a warpgroup must execute the same "
                    "instruction, but warp ",
                    other.index, " is at ", w.code.describe(other.getPC())));
  }
  group.arrived |= 1 << w.index % 4;
  w.status = Warp::State::AtWarpgroup;
  if (group.arrived != lowBits(warps.size()))
    return false;
  group.arrived = 0;
  for (Warp &member : warps)
    member.status = Warp::State::Ready;
  return true;
}

template <void Execute(Warp &, std::span<Warp>, const Instruction &)>
static void runTogether(Warp &w, const Instruction &i, Mask) {
  std::span<Warp> warps = w.parent.getWarpgroup(w);
  if (warps.size() != 4)
    w.fail(FaultKind::Divergence,
           concat("wgmma needs four warps, but this warpgroup has ",
                  warps.size()));
  if (meet(w))
    Execute(w, warps, i);
}

//===----------------------------------------------------------------------===//
// Registers in flight
//===----------------------------------------------------------------------===//

static void failInFlight(const Warp &w, const RegisterWatch &watch,
                         bool writes) {
  w.fail(writes ? FaultKind::BufferInUse : FaultKind::ReadBeforeWait,
         concat("a register is ", writes ? "written" : "read",
                " before the wait for ", w.code.describe(watch.wgmmaPc),
                ", which holds it"));
}

/// Compilers move registers in flight, and count on ptxas to coalesce the move.
/// So a mov is no access: it passes on the state of its source.
void watchRegisters(Warp &w, const Instruction &i) {
  Time done = getState(w).done;
  auto isWatched = [&](Slot s) { return s < w.watches.size(); };
  if (i.flags & Instruction::Copy) {
    if (!isWatched(i.def(0)) || i.def(0) == i.use(0))
      return;
    RegisterWatch from =
        isWatched(i.use(0)) ? w.watches[i.use(0)] : RegisterWatch();
    RegisterWatch &to = w.watches[i.def(0)];
    if (to.held && to.product > done && from.product != to.product)
      failInFlight(w, to, /*writes=*/true);
    bool sameValue = !std::memcmp(&w.registers[i.def(0)],
                                  &w.registers[i.use(0)], sizeof(Lanes));
    if (to.factor > done && !sameValue)
      failInFlight(w, to, /*writes=*/true);
    if (to.factor <= done)
      to = {.product = from.product,
            .writtenAfter = from.writtenAfter,
            .wgmmaPc = from.wgmmaPc,
            .accessPc = from.accessPc,
            .heldAfter = from.heldAfter};
    return;
  }
  for (unsigned n = i.numDefs + i.numUses; n--;) {
    if (!isWatched(i.operands[n]))
      continue;
    RegisterWatch &watch = w.watches[i.operands[n]];
    bool writes = n < i.numDefs;
    if (writes ? (watch.held && watch.product > done) || watch.factor > done
               : watch.product > done)
      failInFlight(w, watch, writes);
    if (writes)
      watch = {.writtenAfter = w.wgmmaFences};
    else
      watch.readAfter = w.wgmmaFences;
    watch.accessPc = w.getPC();
  }
}

/// Hands an accumulator or a fragment of A to the wgmma that is being issued.
static void hold(Warp &w, const Instruction &i, Slot s, bool accumulates) {
  if (s >= w.watches.size())
    return;
  const Warpgroup &group = getState(w);
  RegisterWatch &watch = w.watches[s];
  // Only accumulating on with the same shape needs neither wait nor fence.
  if (watch.product > group.done && !accumulates)
    failInFlight(w, watch, /*writes=*/false);
  if (accumulates && watch.factor > group.done)
    failInFlight(w, watch, /*writes=*/true);
  if (watch.writtenAfter == w.wgmmaFences ||
      (accumulates && watch.readAfter == w.wgmmaFences))
    w.fail(FaultKind::MissingFence,
           concat("no wgmma.fence stands between this and ",
                  w.code.describe(watch.accessPc),
                  ", which uses one of its registers"));
  if (watch.product > group.done && watch.heldAfter == w.wgmmaFences) {
    const Mode &last = w.code.code[watch.wgmmaPc].is;
    if (last.count != i.is.count || getBits(last.from) != getBits(i.is.from))
      w.fail(FaultKind::MissingFence,
             concat("no wgmma.fence stands between this and ",
                    w.code.describe(watch.wgmmaPc),
                    ", which has another shape"));
  }
  watch.heldAfter = w.wgmmaFences;
  (accumulates ? watch.product : watch.factor) = group.issued;
  watch.held = accumulates;
  watch.wgmmaPc = w.getPC();
}

//===----------------------------------------------------------------------===//
// Matrices in shared memory
//===----------------------------------------------------------------------===//

namespace {

/// The bits of a wgmma's `Mode::op`.
enum : uint8_t {
  LeftInRegisters = 1,
  LeftMajorM = 2,
  RightMajorN = 4,
  Negates = 8
};

struct Descriptor {
  Descriptor(uint64_t bits, bool majorMn)
      : start((bits & 0x3fff) << 4), leading((bits >> 16 & 0x3fff) << 4),
        stride((bits >> 32 & 0x3fff) << 4), baseOffset(bits >> 49 & 7),
        swizzle((4 - (bits >> 62)) % 4), majorMn(majorMn) {}

  /// The manual's canonical layouts, in 16-byte chunks. `chunk` counts along
  /// the contiguous axis, and `row` along the other.
  uint32_t locate(unsigned row, unsigned chunk) const {
    unsigned perAtom = 1 << swizzle;
    uint32_t at = start + row % 8 * 16 * perAtom;
    if (!majorMn)
      at += row / 8 * stride + chunk * (swizzle ? 16 : leading);
    else if (!swizzle)
      at += row / 8 * leading + chunk * stride;
    else
      at += row / 8 * stride + chunk % perAtom * 16 + chunk / perAtom * leading;
    uint32_t shift = swizzle ? baseOffset << 7 : 0;
    return sim::swizzle(at - shift, swizzle) + shift;
  }

  uint32_t start, leading, stride, baseOffset, swizzle;
  bool majorMn;
};

} // namespace

static Descriptor getDescriptor(std::span<Warp> warps, Slot s, bool majorMn) {
  uint64_t bits =
      warps[0].getUniform<uint64_t>(s, allLanes, "a matrix descriptor");
  for (Warp &w : warps.subspan(1))
    if (w.getUniform<uint64_t>(s, allLanes, "a matrix descriptor") != bits)
      w.fail(FaultKind::Divergence,
             "a matrix descriptor differs between the warps of a warpgroup");
  return {bits, majorMn};
}

/// Reads `to.lines` lines of the matrix, from line `first`.
template <unsigned MaxLines>
static void readMatrix(const Access &by, const Descriptor &from, unsigned first,
                       Factor<MaxLines> &to) {
  Warp &w = by.issuer;
  SharedMemory &shared = w.parent.shared;
  unsigned size = getBytes(to.ty), perChunk = 16 / size;
  for (unsigned line = 0; line < to.lines;
       line += from.majorMn ? perChunk : 1) {
    for (unsigned k = 0; k < to.depth; k += from.majorMn ? 1 : perChunk) {
      uint32_t at = from.majorMn ? from.locate(k, (first + line) / perChunk)
                                 : from.locate(first + line, k / perChunk);
      if (!shared.contains(at, 16))
        w.fail(FaultKind::OutOfBounds,
               concat("the matrix reaches shared byte ",
                      int64_t(at) - SharedMemory::start, ", but the block has ",
                      shared.getSize()));
      for (unsigned byte : SetBits(shared.read(by, collective, at, 16)))
        to.spoil(line + (from.majorMn ? byte / size : 0), w.getPC());
      if (from.majorMn)
        to.setAcrossLines(line, k, shared.getData(at));
      else
        to.setAlongK(line, k, shared.getData(at));
    }
  }
  w.home.counted.sharedReadBytes += uint64_t(to.lines) * to.depth * size;
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

static void issueIn(Warp &w, const Instruction &i, const Access &by,
                    const std::optional<Descriptor> &left,
                    const RightFactor &b) {
  if (!w.wgmmaFences)
    w.fail(FaultKind::MissingFence,
           "no wgmma.fence precedes the warp's first wgmma");
  LeftFactor a(i.is.from, 16, b.depth);
  if (left)
    readMatrix(by, *left, w.index % 4 * 16, a);
  else
    a.setFromRegisters(w, i, 0);
  for (unsigned n = 0; !left && n < 4; ++n)
    hold(w, i, i.use(n), /*accumulates=*/false);
  for (unsigned n = 0; n < i.numDefs; ++n)
    hold(w, i, i.def(n), /*accumulates=*/true);
  for (unsigned k = 0; (i.is.op & Negates) && k < a.depth; ++k)
    for (float &element : a.at[k])
      element = -element;

  Accumulation how{.narrow = isFP8(i.is.from)};
  if (w.getUniform<bool>(i.use(i.numUses - 1), allLanes, "scale-d"))
    how.addend = 0;
  multiplyAccumulate(w, i, a, b, how);
}

/// `is.count` is N. The inputs are A or its descriptor, B's, and scale-d.
static void issue(Warp &w, std::span<Warp> warps, const Instruction &i) {
  Warpgroup &group = getState(w);
  if (group.id == noAgent)
    group.id = w.home.addAgent(AgentInfo::Wgmmas, &w);
  group.lastPc = w.getPC();
  // Any warp may start the reads, so all must be ordered after the writes.
  Clock common = w.seen;
  for (Warp &member : warps)
    common.meet(member.seen);
  Access by{w, common, group.id, ++group.issued, /*inAsyncProxy=*/true};

  std::optional<Descriptor> left;
  if (!(i.is.op & LeftInRegisters))
    left = getDescriptor(warps, i.use(0), i.is.op & LeftMajorM);
  Descriptor right =
      getDescriptor(warps, i.use(i.numUses - 2), i.is.op & RightMajorN);
  RightFactor b(i.is.from2, i.is.count, 32 / getBytes(i.is.from));
  readMatrix(by, right, 0, b);
  for (Warp &member : warps)
    issueIn(member, i, by, left, b);
  w.home.noteVariant(w, right.swizzle | (left ? left->swizzle << 2 : 0));
}

static void fence(Warp &w, std::span<Warp> warps, const Instruction &) {
  for (Warp &member : warps)
    ++member.wgmmaFences;
  w.home.noteVariant(w);
}

static void commit(Warp &w, std::span<Warp>, const Instruction &) {
  getState(w).groups.push_back(getState(w).issued);
  w.home.noteVariant(w);
}

static void wait(Warp &w, std::span<Warp> warps, const Instruction &i) {
  Warpgroup &group = getState(w);
  w.home.noteVariant(w);
  if (group.groups.size() <= i.is.imm)
    return;
  auto kept = group.groups.end() - i.is.imm;
  group.done = kept[-1];
  group.groups.erase(group.groups.begin(), kept);
  for (Warp &member : warps)
    if (group.done)
      member.seen.seeFenced(group.id, group.done);
}

/// Takes the next operand, which must be `no` or `yes`.
static bool takeSwitch(Decoder &d, int64_t no, int64_t yes) {
  int64_t given = d.getImmediate(d.next());
  if (given != no && given != yes)
    d.invalid(concat("expected ", no, " or ", yes, ", not ", given));
  return given == yes;
}

static std::string nameWgmma(const Mode &is) {
  std::string name = "wgmma" + nameMatrixTypes(is);
  return concat(name, " B ", is.op & RightMajorN ? "N" : "K", "-major %\n",
                name, " A ",
                is.op & LeftInRegisters ? "registers"
                : is.op & LeftMajorM    ? "M-major %"
                                        : "K-major %");
}

static void decodeMmaAsync(Decoder &d) {
  Mode &is = d.is;
  takeMatrixTypes(d);
  Shape size = takeShape(d);
  unsigned step = isInteger(is.from) && size.n > 32 ? 16 : 8;
  if (size.m != 64 || size.k != 32 / getBytes(is.from) || !size.n ||
      size.n > 256 || size.n % step)
    d.unknown("no such shape");
  is.count = size.n;
  for (const Operand &result :
       d.getItems(d.next(), size.n * getBytes(is.ty) / 8))
    d.def(result, Type::B32);
  if (const Operand &a = d.next(); a.is == Operand::Vector) {
    is.op = LeftInRegisters;
    for (const Operand &fragment : d.getItems(a, 4))
      d.use(fragment, Type::B32);
  } else {
    d.use(a, Type::B64);
  }
  d.use(d.next(), Type::B64);
  d.use(d.next(), Type::Pred);
  for (unsigned n = 0; isFloat(is.from) && n < 2; ++n)
    is.op ^= takeSwitch(d, 1, -1) ? Negates : 0;
  if (isHalf(is.from)) {
    if (!(is.op & LeftInRegisters) && takeSwitch(d, 0, 1))
      is.op |= LeftMajorM;
    if (takeSwitch(d, 0, 1))
      is.op |= RightMajorN;
  }
  d.inst.flags |= Instruction::Wgmma;
  d.emit(runTogether<issue>, nameWgmma(is));
}

static void requireWarpgroup(Decoder &d) {
  d.requireCapability(90, /*specific=*/true);
  d.require("sync");
  d.require("aligned");
  d.inst.flags |= Instruction::Aligned | Instruction::WholeWarp;
}

static void decodeWgmma(Decoder &d) {
  requireWarpgroup(d);
  switch (
      d.requireOneOf({"mma_async", "fence", "commit_group", "wait_group"})) {
  case 0:
    return decodeMmaAsync(d);
  case 1:
    return d.emit(runTogether<fence>, "wgmma.fence");
  case 2:
    return d.emit(runTogether<commit>, "wgmma.commit_group");
  default:
    d.is.imm = d.getImmediate(d.next());
    d.emit(runTogether<wait>, "wgmma.wait_group");
  }
}

//===----------------------------------------------------------------------===//
// setmaxnreg
//===----------------------------------------------------------------------===//

/// `is.count` registers, which `is.op` says is an increase.
static void runSetMaxRegisters(Warp &w, const Instruction &i, Mask) {
  if (!w.maxRegisters)
    w.fail(
        FaultKind::RegisterBudget,
        "ptxas ignores setmaxnreg in a kernel "
        "that has neither .maxnreg nor both a thread count and .minnctapersm");
  if (i.is.op ? i.is.count < w.maxRegisters : i.is.count > w.maxRegisters)
    w.fail(FaultKind::RegisterBudget,
           concat("the warp has ", w.maxRegisters, " registers, so it cannot ",
                  i.is.op ? "increase" : "decrease", " them to ", i.is.count));
  if (!meet(w))
    return;
  Block &b = w.parent;
  for (Warp &member : b.getWarpgroup(w)) {
    if (i.is.op)
      member.status = Warp::State::AwaitingRegisters;
    else
      b.spareRegisters +=
          std::exchange(member.maxRegisters, i.is.count) - i.is.count;
  }
  for (Warp &waiter : b.warps) {
    if (waiter.status != Warp::State::AwaitingRegisters)
      continue;
    unsigned lacking = waiter.getCurrent().is.count - waiter.maxRegisters;
    if (lacking > b.spareRegisters)
      continue;
    b.spareRegisters -= lacking;
    waiter.maxRegisters += lacking;
    waiter.status = Warp::State::Ready;
  }
  w.home.noteVariant(w);
}

static void decodeSetmaxnreg(Decoder &d) {
  requireWarpgroup(d);
  d.require("u32");
  d.is.op = d.requireOneOf({"dec", "inc"});
  int64_t count = d.getImmediate(d.next());
  if (count < 24 || count > 256 || count % 8)
    d.invalid("setmaxnreg needs a multiple of 8 from 24 to 256");
  d.is.count = count;
  unsigned &most = d.builder.getKernel().mostRegisters;
  most = std::max<unsigned>(most, count);
  d.emit(runSetMaxRegisters, "setmaxnreg");
}

Mnemonics getWarpgroupMnemonics() {
  static constexpr Mnemonic table[] = {{"wgmma", decodeWgmma},
                                       {"setmaxnreg", decodeSetmaxnreg}};
  return table;
}

} // namespace ncd::sim
