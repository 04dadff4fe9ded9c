// The cost model's weights. Most are a joint least-squares fit to timings of
// some thousands of schedules on an H100, so one alone is only roughly the
// hardware's figure. The others were set by hand from timings on an H200.

#ifndef SSM_LIB_SCHEDULE_COSTWEIGHTS_H
#define SSM_LIB_SCHEDULE_COSTWEIGHTS_H

namespace mlir::ssm::weights {

// Instructions that a thread issues for each block, iteration, op, view, copy
// and so on. A replay's arithmetic has a weight of its own.
constexpr double blockInstructions = 15;
constexpr double iterationInstructions = 7.7;
constexpr double arithmeticInstructions = 1.09;
constexpr double replayShare = 1.18;
constexpr double viewInstructions = 4.4;
constexpr double copyInstructions = 11;
constexpr double narrowCopyInstructions = 7.2;
constexpr double unhoistedInstructions = 1.16;
constexpr double globalInstructions = 5.5;
constexpr double boundsInstructions = 1.18;
constexpr double sharedInstructions = 1.42;
constexpr double widenInstructions = 0.0689;
constexpr double shuffleInstructions = 2.5;
constexpr double maskInstructions = 0.797;
constexpr double exchangeInstructions = 0.233;
constexpr double sharingInstructions = 52;
constexpr double barrierInstructions = 4.6;
constexpr double spillInstructions = 13;
constexpr double scanInstructions = 0.629;
constexpr double laneScanInstructions = 0.969;
constexpr double warpScanInstructions = 0.265;
constexpr double recordInstructions = 23;
constexpr double sumInstructions = 0.827;
constexpr double warpSumInstructions = 0.311;
constexpr double gemmInstructions = 100;
constexpr double operandInstructions = 0.386;

// The share of a copy's instructions that filling the ring repeats.
constexpr double primingShare = 0.701;

// A loop longer than this outgrows the instruction cache.
constexpr double cachedInstructions = 940;

// Slowdowns: for each doubling of such a loop, or of a replay; for each halving
// of the registers; for each stage; and for blocks of under four warps.
constexpr double uncachedSlowdown = 0.122;
constexpr double replaySlowdown = 0.14;
constexpr double cappedSlowdown = 0.17;
constexpr double stageSlowdown = 0.0102;
constexpr double smallBlockSlowdown = 0.0332;

// The same for each doubling of the lanes that share a sum of a scan's states.
// In a replay it shows only once a thread holds fewer terms than this.
constexpr double sharedSumSlowdown = 0.19;
constexpr double replayedSumSlowdown = 0.065;
constexpr double replayedTerms = 4;

// A replay's sums across lanes cost a thread the same for any number of states.
// This is the slowdown with fewer than so many.
constexpr double fewStatesSlowdown = 0.17;
constexpr double replayedStates = 8;

// Cycles for each instruction of a warp that has its scheduler to itself.
constexpr double cyclesAlone = 1.07;
constexpr double replayCyclesAlone = 1.28;

// Cycles of the units that warps share.
constexpr double sfuCycles = 6.9;
constexpr double sharedCycles = 0.541;
constexpr double lineCycles = 0.137;
constexpr double narrowStoreCycles = 0.577;
constexpr double tensorCycles = 0.436;
constexpr double dispatchCycles = 27;

// Cycles that a block waits.
constexpr double blockCycles = 16;
constexpr double barrierCycles = 20;
constexpr double warpBarrierCycles = 2.2;
constexpr double shuffleCycles = 8.4;
constexpr double stepCycles = 2.9;
constexpr double gemmCycles = 61;
constexpr double warpGemmCycles = 120;
constexpr double narrowGemmCycles = 800;
constexpr double copyCycles = 5.9;
constexpr double engineCycles = 52;
constexpr double firstCopyCycles = 1600;
constexpr double refillCycles = 460;
constexpr double memoryCycles = 690;
constexpr double awaitedCycles = 38;
constexpr double awaitedLoadCycles = 36;
constexpr double loneLoadCycles = 350;
constexpr double lateCopyCycles = 900;
constexpr double lookBackCycles = 450;
constexpr double recordCycles = 370;

// The barriers and sums of a chunk's gradients, beside its GEMMs.
constexpr double gradientCycles = 4000;

// For each doubling of the warps beyond those that the rows give work.
constexpr double crowdedGemmCycles = 68;

// Copies that start an iteration hold up its first GEMM.
constexpr double earlyIssueCycles = 1100;

// How fast one block's loads arrive, and an SM's stores leave.
constexpr double fetchedBytesPerCycle = 37;
constexpr double storedBytesPerCycle = 13;

// How much of the shorter of two overlapping times still shows.
constexpr double unitOverlap = 0.0904;
constexpr double arrivalOverlap = 0.408;

// What a run of adjacent bytes costs beyond its length, in bytes.
constexpr double loadedRunBytes = 4.8;
constexpr double storedRunBytes = 31;
constexpr double walkedRunBytes = 7.8;
constexpr double unalignedRunBytes = 6.2;
constexpr double unalignedStoreBytes = 50;
constexpr double shortRunBytes = 2.1;
constexpr double recordBytes = 260;

// The cost of a byte from memory, of one that blocks share through L2, and of
// one that another launch reads or writes.
constexpr double memoryWeight = 1.06;
constexpr double cachedWeight = 0.0715;
constexpr double partialWeight = 0.531;
constexpr double checkpointWeight = 1.48;

// The factor on all of them in a loop with a cap on registers and no ring.
constexpr double cappedWeight = 1.1;

// A sweep for checkpoints reads this share of the inputs, and takes these
// cycles for each state.
constexpr double sweptShare = 0.161;
constexpr double sweepCycles = 0.163;

// Summing up segments takes this share of a walk, and scanning the sums this.
constexpr double summaryShare = 0.437;
constexpr double scanNanoseconds = 13000;
constexpr double segmentNanoseconds = 22;

// A chunk of the walk that saves a backward pass's states, at two blocks an SM.
constexpr double savingNanoseconds = 2000;

// Clearing a look-back's records.
constexpr double clearNanoseconds = 2300;

// Registers for each value of a kind that a thread holds.
constexpr double baseRegisters = 24;
constexpr double addressRegisters = 1.29;
constexpr double narrowRegisters = 0.168;
constexpr double fetchedRegisters = 0.826;
constexpr double keptRegisters = 1.25;
constexpr double replayRegisters = 1.18;
constexpr double stepRegisters = 1.07;
constexpr double sumRegisters = 1.76;
constexpr double stateRegisters = 0.628;
constexpr double gemmRegisters = 1.41;
constexpr double operandRegisters = 0.0427;
constexpr double liveGemms = 6.3;

// An assembler with room to spare takes more, to run ahead.
constexpr double generousRegisters = 0.661;
constexpr double unrolledRegisters = 2.9;

// It spills once the estimate exceeds the limit by this factor.
constexpr double spillOnset = 1.04;
constexpr double replaySpillOnset = 1.75;

/// With roles, the factors on the times that their parts of the work would take
/// as launches of their own.
constexpr double roleBusy = 0.8, stateLatency = 1.25;
constexpr double roleStartNanoseconds = 1000, roleStateWeight = 1.8;
/// The factor on a carry whose state's warps also mask and scale its scores.
constexpr double scoresBesideState = 1.15;
/// The factor on a state whose warps lack the registers to overlap its GEMMs.
constexpr double crowdedState = 1.8;
/// The factor that roles put on a launch over independent chunks.
constexpr double independentRoles = 0.9;

} // namespace mlir::ssm::weights

#endif // SSM_LIB_SCHEDULE_COSTWEIGHTS_H
