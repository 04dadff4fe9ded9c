#include "SharedMemory.h"

#include "Machine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using llvm::Error;

namespace mlir::ssm::emulator {

std::string Actor::describe() const {
  if (lane == wholeWarp)
    return llvm::formatv("warp {0}", warp);
  return llvm::formatv("thread {0}", warp * warpSize + lane);
}

/// Earlier accesses, as the actor of a new one sees them.
class SharedMemory::Observer {
public:
  Observer(const Block &block, const Access &access)
      : seen(block.warps[access.actor.warp].seen),
        self{seen.complete[access.actor.warp], access.actor.warp,
             access.actor.lane, access.site.index} {}

  bool isOrdered(Record earlier) const {
    return earlier.clock < seen.complete[earlier.warp] ||
           (earlier.warp == self.warp && earlier.lane == self.lane);
  }

  const Record *findUnordered(const History &history) const {
    if (!isOrdered(history.last))
      return &history.last;
    return isOrdered(history.concurrent) ? nullptr : &history.concurrent;
  }

  const Record *findUnfenced(const History &history) const {
    for (const Record *record : {&history.last, &history.concurrent})
      if (record->warp < maxWarps && record->clock >= seen.fenced[record->warp])
        return record;
    return nullptr;
  }

  Record getRecord() const { return self; }

  void addTo(History &history) const {
    if (!isOrdered(history.last) &&
        (history.last.warp != self.warp || isOrdered(history.concurrent)))
      history.concurrent = history.last;
    history.last = self;
  }

private:
  const VectorClock &seen;
  Record self;
};

SharedMemory::SharedMemory(Block &block, size_t bytes, unsigned granule)
    : block(block), granuleShift(llvm::Log2_32(granule)), data(bytes),
      granules(llvm::divideCeil(bytes, granule)),
      writesInFlight(granules.size()) {}

// The histories stay: a new block starts with clocks past all of them.
void SharedMemory::poison() {
  llvm::fill(data, std::byte{0xff});
  llvm::fill(writesInFlight, 0);
}

std::pair<size_t, size_t>
SharedMemory::getGranules(const Access &access) const {
  size_t offset = access.address - sharedBase;
  return {offset >> granuleShift, (offset + access.bytes) >> granuleShift};
}

Error SharedMemory::checkBounds(const Access &access,
                                llvm::StringRef kind) const {
  uint64_t offset = access.address - sharedBase;
  if (offset >= data.size() || access.bytes > data.size() - offset)
    return block.fault(
        access.actor, access.site,
        llvm::formatv("out-of-bounds shared {0} of {1} bytes at byte {2}; the "
                      "block has {3} bytes",
                      kind, access.bytes, static_cast<int64_t>(offset),
                      data.size()));
  if (offset & (access.alignment - 1))
    return block.fault(
        access.actor, access.site,
        llvm::formatv("misaligned shared {0} of {1} bytes at byte {2}: the "
                      "address must be a multiple of {3}",
                      kind, access.bytes, offset, access.alignment));
  return Error::success();
}

Error SharedMemory::reportHazard(const Access &access, size_t granule,
                                 llvm::StringRef kind, llvm::StringRef hazard,
                                 Record earlier, llvm::StringRef reason) const {
  llvm::StringRef op = block.grid.program.sites[earlier.site].description;
  if (earlier.warp >= maxWarps)
    return block.fault(
        access.actor, access.site,
        llvm::formatv("shared-memory race: {0} of byte {1} after a tensor copy "
                      "({2}) with no wait for its mbarrier between",
                      kind, granule << granuleShift, op));
  return block.fault(
      access.actor, access.site,
      llvm::formatv("shared-memory race: {0} of byte {1} after {2} by {3} "
                    "({4}) {5}",
                    kind, granule << granuleShift, hazard,
                    Actor{earlier.warp, earlier.lane}.describe(), op, reason));
}

static constexpr llvm::StringLiteral noBarrier = "with no barrier between";
static constexpr llvm::StringLiteral noFence =
    "with no fence.proxy.async between";
static constexpr llvm::StringLiteral inFlight = "that is still in flight";

Error SharedMemory::checkNoReader(const Access &access,
                                  const Observer &observer, size_t granule,
                                  bool isAsync) const {
  if (!asyncReads.empty()) {
    const AsyncReads &reads = asyncReads[granule];
    if (reads.inFlight)
      return reportHazard(access, granule, "write", "an async read",
                          reads.lastBegun, inFlight);
    if (const Record *read = observer.findUnordered(reads.ended))
      return reportHazard(access, granule, "write", "a read", *read, noBarrier);
  }
  const History &reads = granules[granule].reads;
  if (const Record *read = observer.findUnordered(reads))
    return reportHazard(access, granule, "write", "a read", *read, noBarrier);
  if (const Record *read = isAsync ? observer.findUnfenced(reads) : nullptr)
    return reportHazard(access, granule, "write", "a read", *read, noFence);
  return Error::success();
}

Error SharedMemory::checkNoWriter(const Access &access,
                                  const Observer &observer, size_t granule,
                                  llvm::StringRef kind, bool isAsync) const {
  const History &writes = granules[granule].writes;
  if (writesInFlight[granule])
    return reportHazard(access, granule, kind, "an async copy", writes.last,
                        inFlight);
  if (const Record *write = observer.findUnordered(writes))
    return reportHazard(access, granule, kind, "a write", *write, noBarrier);
  if (const Record *write = isAsync ? observer.findUnfenced(writes) : nullptr)
    return reportHazard(access, granule, kind, "a write", *write, noFence);
  return Error::success();
}

Error SharedMemory::read(const Access &access, std::byte *into) {
  if (Error error = checkBounds(access, "read"))
    return error;
  Observer observer(block, access);
  for (auto [index, end] = getGranules(access); index < end; ++index) {
    if (Error error = checkNoWriter(access, observer, index, "read", false))
      return error;
    observer.addTo(granules[index].reads);
  }
  std::memcpy(into, &data[access.address - sharedBase], access.bytes);
  return Error::success();
}

Error SharedMemory::write(const Access &access, const std::byte *from) {
  if (Error error = checkBounds(access, "write"))
    return error;
  Observer observer(block, access);
  std::byte *into = &data[access.address - sharedBase];
  // Threads that hold copies of one value may all write it.
  bool changes = std::memcmp(into, from, access.bytes) != 0;
  for (auto [index, end] = getGranules(access); index < end; ++index) {
    Granule &granule = granules[index];
    if (Error error = checkNoReader(access, observer, index, false))
      return error;
    if (changes) {
      if (writesInFlight[index])
        return reportHazard(access, index, "write", "an async copy",
                            granule.writes.last, inFlight);
      if (const Record *write = observer.findUnordered(granule.writes))
        return reportHazard(access, index, "write", "a write of another value",
                            *write, noBarrier);
    }
    observer.addTo(granule.writes);
  }
  std::memcpy(into, from, access.bytes);
  return Error::success();
}

Error SharedMemory::beginAsyncWrite(const Access &access,
                                    const std::byte *from) {
  if (Error error = write(access, from))
    return error;
  for (auto [index, end] = getGranules(access); index < end; ++index)
    ++writesInFlight[index];
  return Error::success();
}

const std::byte *SharedMemory::endAsyncWrite(const Access &access) {
  Observer observer(block, access);
  for (auto [index, end] = getGranules(access); index < end; ++index) {
    --writesInFlight[index];
    observer.addTo(granules[index].writes);
  }
  return &data[access.address - sharedBase];
}

Error SharedMemory::beginAsyncRead(const Access &access, std::byte *into) {
  if (Error error = checkBounds(access, "read"))
    return error;
  asyncReads.resize(granules.size());
  Observer observer(block, access);
  for (auto [index, end] = getGranules(access); index < end; ++index) {
    if (Error error = checkNoWriter(access, observer, index, "read", true))
      return error;
    ++asyncReads[index].inFlight;
    asyncReads[index].lastBegun = observer.getRecord();
  }
  std::memcpy(into, &data[access.address - sharedBase], access.bytes);
  return Error::success();
}

void SharedMemory::endAsyncRead(const Access &access) {
  Observer observer(block, access);
  for (auto [index, end] = getGranules(access); index < end; ++index) {
    --asyncReads[index].inFlight;
    observer.addTo(asyncReads[index].ended);
  }
}

Error SharedMemory::writeSignalling(const Access &access, unsigned mbarrier,
                                    const std::byte *from) {
  if (Error error = checkBounds(access, "write"))
    return error;
  Observer observer(block, access);
  Record record{block.mbarriers[mbarrier].clock, maxWarps + mbarrier, 0,
                access.site.index};
  for (auto [index, end] = getGranules(access); index < end; ++index) {
    if (Error error = checkNoReader(access, observer, index, true))
      return error;
    if (Error error = checkNoWriter(access, observer, index, "write", true))
      return error;
    granules[index] = {.writes = {record}};
    if (!asyncReads.empty())
      asyncReads[index] = {};
  }
  std::memcpy(&data[access.address - sharedBase], from, access.bytes);
  return Error::success();
}

static SharedMemory::Access getChunk(const AsyncRead &read, uint64_t address) {
  return {read.actor, *read.site, address, AsyncRead::chunkBytes,
          AsyncRead::chunkBytes};
}

Error ReadGroups::read(SharedMemory &shared, uint64_t address, void *into) {
  reads.back().chunks.push_back(address);
  return shared.beginAsyncRead(getChunk(reads.back(), address),
                               static_cast<std::byte *>(into));
}

void ReadGroups::wait(SharedMemory &shared, uint64_t pending) {
  completed = std::max(completed, committed - std::min(committed, pending));
  auto read = reads.begin();
  for (; read != reads.end() && read->group < completed; ++read)
    for (uint32_t address : read->chunks)
      shared.endAsyncRead(getChunk(*read, address));
  reads.erase(reads.begin(), read);
}

// A wavefront serves one word from each of 32 banks. Lanes are served in phases
// of 128 bytes: all together, or by halves or quarters for 8 or 16 bytes a
// lane. Aligned accesses of one width share all their banks or none, so it is
// enough to look at each one's first word.
void SharedMemory::countWavefronts(Warp &warp, LaneMask lanes, Site &site,
                                   unsigned bytes) {
  constexpr unsigned banks = 32, wordBytes = 4;
  unsigned phaseLanes = banks * wordBytes / std::max(bytes, wordBytes);
  unsigned extra = 0;
  for (unsigned first = 0; first < warpSize; first += phaseLanes) {
    uint64_t words[banks][warpSize];
    uint8_t counts[banks] = {};
    unsigned wavefronts = 1;
    LaneMask phase = llvm::maskTrailingOnes<LaneMask>(phaseLanes) << first;
    for (unsigned lane : Lanes{lanes & phase}) {
      uint64_t word = warp[lane].getOperand<uint64_t>(0) / wordBytes;
      unsigned bank = word % banks;
      if (llvm::is_contained(llvm::ArrayRef(words[bank], counts[bank]), word))
        continue;
      words[bank][counts[bank]++] = word;
      wavefronts = std::max<unsigned>(wavefronts, counts[bank]);
    }
    extra += wavefronts - 1;
  }

  KernelStatistics &statistics = block.grid.statistics;
  ++statistics.sharedAccesses;
  statistics.extraWavefronts += extra;
  if (extra && !std::exchange(site.hadBankConflict, true))
    statistics.conflictingOps.push_back(site.description.str());
}

} // namespace mlir::ssm::emulator
