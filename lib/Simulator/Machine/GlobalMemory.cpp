//===- GlobalMemory.cpp - Buffers, and who wrote their bytes --------------===//

#include "Machine/GlobalMemory.h"

#include <cstring>
#include <sys/mman.h>

namespace ncd::sim {

constexpr uint64_t deviceBytes = uint64_t(80) << 30;

LazyPages::LazyPages(uint64_t wanted) : bytes(std::max<uint64_t>(wanted, 1)) {
  void *pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED)
    throw Fault(FaultKind::OutOfMemory,
                concat("the host cannot map ", bytes, " bytes"));
#ifdef MADV_NOHUGEPAGE
  // Touching one byte should not cost two megabytes.
  madvise(pages, bytes, MADV_NOHUGEPAGE);
#endif
  start = static_cast<uint8_t *>(pages);
}

LazyPages::~LazyPages() { munmap(start, bytes); }

Buffer::Buffer(Address base, uint64_t bytes, std::string name,
               Machine::Filler fill)
    : base(base), bytes(bytes), name(std::move(name)), data(bytes),
      owners(bytes), filled(fill ? bytes / pageBytes + 1 : 0),
      claimed(bytes / pageBytes + 1), filler(std::move(fill)) {}

void Buffer::fill(uint64_t offset, uint64_t count) {
  for (uint64_t page = offset / pageBytes; page * pageBytes < offset + count;
       ++page) {
    if (filled[page].load(std::memory_order_acquire))
      continue;
    std::lock_guard lock(filling);
    if (filled[page])
      continue;
    uint64_t start = page * pageBytes;
    uint64_t size = std::min(pageBytes, bytes - start);
    filler(start, std::as_writable_bytes(std::span(data.data() + start, size)));
    std::memset(owners.data() + start, settled, size);
    filled[page].store(true, std::memory_order_release);
  }
}

void Buffer::claim(Address at, uint64_t count, Owner by) {
  std::memset(getOwners(at), by, count);
  for (uint64_t page = (at - base) / pageBytes;
       page * pageBytes < at - base + count; ++page)
    if (!claimed[page].load(std::memory_order_relaxed))
      claimed[page] = anyClaimed = true;
}

void Buffer::settle() {
  if (!anyClaimed.exchange(false))
    return;
  for (uint64_t page = 0; page < claimed.size(); ++page) {
    if (!claimed[page].load(std::memory_order_relaxed))
      continue;
    claimed[page] = false;
    uint64_t start = page * pageBytes;
    for (Owner &by :
         std::span(owners.data() + start, std::min(pageBytes, bytes - start)))
      by = by == unwritten ? unwritten : settled;
  }
}

std::string Buffer::describe(Address at) const {
  return concat("byte ", int64_t(at - base), " of ", name);
}

Address GlobalMemory::allocate(uint64_t bytes, std::string name,
                               Machine::Filler fill) {
  if (bytes > deviceBytes - bytesInUse)
    throw Fault(FaultKind::OutOfMemory,
                concat("cannot allocate ", bytes, " bytes: ", bytesInUse,
                       " of the device's ", deviceBytes, " are in use"));
  uint64_t window = buffers.size() + 1;
  if (window >> (64 - windowBits))
    throw Fault(FaultKind::OutOfMemory, "too many allocations");
  // No better aligned than the driver promises.
  Address base =
      (window << windowBits) + (uint64_t(1) << (windowBits - 1)) + 256;
  if (name.empty())
    name = concat("buffer ", window);
  buffers.push_back(
      std::make_unique<Buffer>(base, bytes, std::move(name), std::move(fill)));
  bytesInUse += bytes;
  return base;
}

void GlobalMemory::free(Address base) {
  Buffer *found = find(base);
  if (!found || found->base != base)
    throw Fault(FaultKind::InvalidArgument,
                concat(hex(base), " is not the start of a live buffer"));
  bytesInUse -= found->bytes;
  buffers[(base >> windowBits) - 1].reset();
}

std::string GlobalMemory::explainMiss(Address at, uint64_t count) const {
  if (Buffer *near = find(at))
    return concat(count, " bytes at ", near->describe(at), ", which has ",
                  near->bytes);
  bool freed = (at >> windowBits) - 1 < buffers.size();
  return concat("the global address ", hex(at), " is in ",
                freed ? "a buffer that was freed" : "no buffer");
}

void GlobalMemory::settle() {
  for (const std::unique_ptr<Buffer> &live : buffers)
    if (live)
      live->settle();
}

} // namespace ncd::sim
