//===- Copy.cpp - cp.async and bulk copies --------------------------------===//

#include "Instructions/BulkCopy.h"

namespace ncd::sim {

//===----------------------------------------------------------------------===//
// cp.async
//===----------------------------------------------------------------------===//

/// The bytes that each lane reads; it fills the rest with zeros.
static void getSourceSizes(const Warp &w, const Instruction &i, Mask active,
                           uint32_t *sizes) {
  Slot given = i.use(2);
  w.requireClean<uint32_t>(given, active, "the copy's size");
  for (unsigned l : SetBits(active)) {
    sizes[l] = i.is.from != Type::Pred ? w.get<uint32_t>(given, l)
               : w.get<bool>(given, l) ? 0
                                       : i.is.count;
    if (sizes[l] > i.is.count)
      w.fail(FaultKind::InvalidOperand,
             concat("a copy of ", i.is.count, " bytes cannot read ", sizes[l]),
             l);
  }
}

static void runCopy(Warp &w, const Instruction &i, Mask active) {
  unsigned bytes = i.is.count;
  uint32_t sizes[warpSize];
  getSourceSizes(w, i, active, sizes);
  Mask reading = 0;
  for (unsigned l : SetBits(active))
    reading |= Mask(sizes[l] != 0) << l;
  Addresses to = getAddresses(w, i, 0, active),
            from = getAddresses(w, i, 1, reading);

  if (w.copies.id == noAgent)
    w.copies.id = w.home.addAgent(AgentInfo::Copies, &w);
  Access by{w, w.seen, w.copies.id, w.copies.issue(active, w.getPC())};
  for (unsigned l : SetBits(active)) {
    uint8_t data[16] = {};
    PoisonBits bad = 0;
    if (sizes[l]) {
      Buffer &source = locateGlobal(w, l, from[l], sizes[l], bytes);
      bad = w.home.global.read(by, l, source, from[l], sizes[l], data);
      w.home.global.protect(by, l, source, from[l], sizes[l]);
    }
    uint32_t at = locateShared(w, l, to[l], Space::Shared, bytes, bytes).at;
    w.parent.shared.write(by, l, at, bytes, data, bad);
  }
  Counters &c = w.home.counted;
  countGlobal(from, reading, bytes, sizes, c.globalReadBytes,
              c.globalReadSectors);
  countShared(to, active, bytes, c.sharedWriteBytes, c.bankConflicts);
  w.home.noteVariant(w);
}

static void decodeCopy(Decoder &d) {
  bool onlyL2 = d.requireOneOf({"ca", "cg"});
  d.requireOneOf({"shared", "shared::cta"});
  d.require("global");
  bool hasPolicy = takeCacheHints(d);
  d.address(d.next());
  d.address(d.next());
  const Operand &size = d.next();
  int64_t bytes = d.getImmediate(size);
  if (bytes != 16 && (onlyL2 || (bytes != 4 && bytes != 8)))
    d.invalid("cp.async copies 16 bytes or, with .ca, 4 or 8");
  d.is.count = bytes;
  // A size or a predicate may come before the policy, which has 64 bits.
  bool shortens = d.hasNext() && !(hasPolicy && d.getWidth(d.peek()) == 64);
  const Operand &used = shortens ? d.next() : size;
  d.is.from = d.getWidth(used) == 1 ? Type::Pred : Type::U32;
  d.use(used, d.is.from);
  if (hasPolicy)
    d.next();
  d.emit(runCopy, onlyL2 ? "cp.async.cg" : "cp.async.ca");
}

template <AsyncQueue Warp::*Queue>
static void runCommit(Warp &w, const Instruction &, Mask active) {
  (w.*Queue).commit(active);
  if (Queue == &Warp::stores)
    w.bulkWrites.commit(active);
  w.home.noteVariant(w);
}

/// `is.op` is set if the wait is also for bulk stores' writes.
template <AsyncQueue Warp::*Queue>
static void runWait(Warp &w, const Instruction &i, Mask active) {
  (w.*Queue).wait(active, i.is.imm);
  if (i.is.op)
    w.bulkWrites.wait(active, i.is.imm);
  // Each lane has seen only its own copies arrive.
  if (Queue == &Warp::copies)
    w.unsynchronized |= active;
  w.home.noteVariant(w);
}

template <AsyncQueue Warp::*Queue>
static bool decodeGroup(Decoder &d, std::string_view prefix) {
  bool all = Queue == &Warp::copies && d.take("wait_all");
  bool commits = all || d.take("commit_group");
  if (commits)
    d.emit(runCommit<Queue>, concat(prefix, ".commit_group"));
  if (!all && !d.take("wait_group"))
    return commits;
  d.is.op = Queue == &Warp::stores && !d.take("read");
  d.is.imm = all ? 0 : d.getImmediate(d.next());
  d.emit(runWait<Queue>, concat(prefix, ".wait_group"));
  return true;
}

//===----------------------------------------------------------------------===//
// Bulk copies
//===----------------------------------------------------------------------===//

BulkCopy::BulkCopy(Warp &w, unsigned lane, uint64_t bytes, unsigned alignment,
                   std::optional<Update> reduction)
    : w(w), lane(lane), loads(w.getCurrent().is.in != Space::Global),
      reduction(reduction) {
  const Instruction &i = w.getCurrent();
  Address given = getAddress(w, i, loads ? 0 : 1, lane);
  SharedPlace place = locateShared(
      w, lane, given, loads ? i.is.in : Space::Shared, bytes, alignment);
  start = place.at;
  if (loads) {
    beginLoad(place, bytes);
    inGlobal.emplace(getOwnEnd().by);
    w.home.counted.sharedWriteBytes += bytes * ends.size();
    return;
  }
  if (w.stores.id == noAgent)
    w.stores.id = w.home.addAgent(AgentInfo::Stores, &w);
  Time at = w.stores.issue(Mask(1) << lane, w.getPC());
  ends.push_back(
      {place.in, {w, w.seen, w.stores.id, at, /*inAsyncProxy=*/true}});
  w.home.counted.sharedReadBytes += bytes;
  inGlobal.emplace(w.order.beginBulkWrite(w, lane));
  if (!reduction)
    return;
  inGlobal->atomic = true;
  inGlobal->scope = i.is.scope;
  inGlobal->elementBytes = getBytes(reduction->ty);
}

void BulkCopy::beginLoad(SharedPlace to, uint64_t bytes) {
  const Instruction &i = w.getCurrent();
  SharedPlace signal =
      locateShared(w, lane, getAddress(w, i, 2, lane), i.is.in, 8, 8);
  uint32_t ranks = uint32_t(1) << to.in->rank;
  if (i.is.op == multicast)
    ranks =
        w.getClean<uint16_t>(i.use(i.numUses - 1), lane, "the multicast mask");
  else if (signal.in != to.in)
    w.fail(FaultKind::InvalidOperand,
           "the mbarrier must be in the block that receives the data", lane);
  for (unsigned rank : SetBits(ranks)) {
    SharedPlace there =
        locateShared(w, lane, rank << Block::rankShift | signal.at,
                     Space::SharedCluster, 8, 8);
    ends.push_back(
        {there.in, MBarrier::find(w, lane, there).beginCopy(w, lane, bytes)});
  }
  if (ends.empty())
    w.fail(FaultKind::InvalidOperand, "the multicast mask names no block",
           lane);
}

void BulkCopy::loadChunk(uint32_t at, const Buffer *from, Address source,
                         unsigned valid, const uint8_t *fill) {
  uint8_t data[SharedMemory::chunkBytes];
  std::memcpy(data, fill, sizeof(data));
  PoisonBits bad =
      valid ? w.home.global.read(*inGlobal, lane, *from, source, valid, data)
            : 0;
  for (const End &to : ends)
    to.in->shared.write(to.by, lane, at, sizeof(data), data, bad);
}

void BulkCopy::storeChunk(uint32_t at, Buffer &to, Address target,
                          unsigned valid) {
  SharedMemory &from = ends[0].in->shared;
  if (from.read(ends[0].by, lane, at, SharedMemory::chunkBytes) &
      lowBits(valid))
    w.fail(FaultKind::Uninitialized,
           concat("shared byte ", at - SharedMemory::start,
                  " is uninitialised, and is copied to ", to.describe(target)),
           lane);
  GlobalHistory &global = w.home.global;
  if (!reduction)
    return global.write(*inGlobal, lane, to, target, valid, from.getData(at));
  global.update(*inGlobal, lane, to, target, valid, /*returns=*/false,
                reduction->rounds());
  reduction->applyToEach(to.getData(target), from.getData(at), valid);
  ++global.grid->progress;
}

void BulkCopy::copyRow(const Row &r) {
  constexpr unsigned chunk = SharedMemory::chunkBytes;
  Buffer *global = nullptr;
  if (r.begin < r.end) {
    Address first = r.global + r.begin, bytes = r.end - r.begin;
    global = &locateGlobal(w, lane, first, bytes, chunk);
    Counters &c = w.home.counted;
    (loads ? c.globalReadBytes : c.globalWriteBytes) += bytes;
    // Rows may share a sector.
    (loads ? c.globalReadSectors : c.globalWriteSectors) +=
        (first + bytes - 1) / 32 - first / 32 + (first / 32 != lastSector);
    lastSector = (first + bytes - 1) / 32;
    if (loads)
      w.home.global.protect(*inGlobal, collective, *global, first, bytes);
  }
  for (uint32_t byte = 0; byte < r.bytes; byte += chunk) {
    uint32_t at = swizzle(start + r.offset + byte, r.swizzle);
    if (!w.parent.shared.contains(at, chunk))
      w.fail(FaultKind::OutOfBounds, "the swizzled box leaves shared memory",
             lane);
    unsigned valid =
        byte >= r.begin && byte < r.end ? std::min(r.end - byte, chunk) : 0;
    if (loads)
      loadChunk(at, global, r.global + byte, valid, r.fill.data());
    else if (valid)
      storeChunk(at, *global, r.global + byte, valid);
  }
}

const BulkCopy::End &BulkCopy::getOwnEnd() const {
  for (const End &candidate : ends)
    if (candidate.in == &w.parent)
      return candidate;
  return ends[0];
}

BulkForm::BulkForm(Decoder &d) {
  d.requireCapability(90);
  hasPolicy = takeCacheHints(d);
  d.require("global");
  loads = d.requireOneOf({"bulk_group", "mbarrier::complete_tx::bytes"});
  bool reduces = d.is.scope != MemoryScope::None;
  if (!loads) {
    d.require("shared::cta");
    d.is.in = Space::Global;
    if (reduces)
      noteStrongAccess(d);
    return;
  }
  if (reduces)
    d.invalid("a reduction's source must be in shared memory");
  d.is.in = d.requireOneOf({"shared::cta", "shared::cluster"})
                ? Space::SharedCluster
                : Space::Shared;
  if (d.is.in == Space::Shared)
    d.requireVersion(8, 6);
  d.is.op = d.take("multicast::cluster") ? BulkCopy::multicast : 0;
}

void BulkForm::finish(Decoder &d, Handler run, const std::string &form,
                      unsigned im2colOffsets) const {
  std::string name =
      concat(d.is.scope == MemoryScope::None ? "cp" : "cp.reduce",
             ".async.bulk", form);
  if (loads)
    d.address(d.next());
  if (im2colOffsets)
    for (const Operand &offset : d.getItems(d.next(), im2colOffsets))
      d.use(offset, Type::U16);
  bool multicasts = d.is.op == BulkCopy::multicast;
  if (multicasts)
    d.use(d.next(), Type::B16);
  if (hasPolicy)
    d.next();
  d.emit(run, concat(name, loads ? " load" : " store",
                     multicasts ? concat("\n", name.substr(0, name.find(' ')),
                                         " multicast")
                                : ""));
}

uint32_t getBulkSize(const Warp &w, unsigned lane) {
  auto bytes =
      w.getClean<uint32_t>(w.getCurrent().use(2), lane, "the copy's size");
  if (bytes % 16)
    w.fail(FaultKind::Misaligned,
           concat("a bulk copy's size must be a multiple of 16, not ", bytes),
           lane);
  return bytes;
}

static void runBulkCopy(Warp &w, const Instruction &i, Mask active) {
  for (unsigned l : SetBits(active)) {
    uint32_t bytes = getBulkSize(w, l);
    Address global = getAddress(w, i, i.is.in == Space::Global ? 0 : 1, l);
    BulkCopy(w, l, bytes, 16, getReduction(i.is, i.is.ty))
        .copyRow({.global = global, .bytes = bytes, .end = bytes});
  }
  w.home.noteVariant(w);
}

static void takeReductionType(Decoder &d) {
  Update how{Update::Op(d.is.imm), d.is.ty = d.takeType()};
  if (!how.exists() || isPair(how.ty))
    d.invalid(concat("this operation has no type .", getName(how.ty)));
  if (d.take("noftz") != (how.op == Update::Add && isHalf(how.ty)))
    d.invalid("a sum of f16 or bf16 needs .noftz, and nothing else has it");
}

static void decodeBulk(Decoder &d) {
  d.requireCapability(90);
  bool reduces = d.take("reduce");
  if (reduces) {
    d.requireVersion(8, 0);
    d.is.imm = Update::takeOp(d, /*exchanges=*/false);
    d.is.scope = MemoryScope::Device;
  } else if (decodeGroup<&Warp::stores>(d, "cp.async.bulk")) {
    return;
  }
  if (d.take("tensor"))
    return decodeTensorCopy(d);
  if (reduces)
    takeReductionType(d);
  if (!d.has("global"))
    return decodePeerCopy(d);
  BulkForm form(d);
  d.address(d.next());
  d.address(d.next());
  d.use(d.next(), Type::U32);
  form.finish(d, runBulkCopy, "");
}

static void decodeCp(Decoder &d) {
  if (d.has("prefetch"))
    d.unknown();
  d.require("async");
  if (d.take("bulk"))
    decodeBulk(d);
  else if (d.take("mbarrier"))
    decodeCopyArrival(d);
  else if (!decodeGroup<&Warp::copies>(d, "cp.async"))
    decodeCopy(d);
}

Mnemonics getCopyMnemonics() {
  static constexpr Mnemonic table[] = {{"cp", decodeCp}};
  return table;
}

} // namespace ncd::sim
