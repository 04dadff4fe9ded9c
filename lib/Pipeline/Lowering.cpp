#include "ssm/Pipeline/Lowering.h"

#include "Tile/TileOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"
#include "ssm/Conversion/Passes.h"
#include "ssm/Frontend/Frontend.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::ssm;

/// How often to try again with a smaller schedule.
constexpr int maxShrink = 7;

/// Adds the passes from the core form to tiles with barriers.
static void addTilingPasses(OpPassManager &passes, StringRef schedule,
                            const Target &target) {
  passes.addPass(createApproximateMathPass());
  OpPassManager &kernel = passes.nest<KernelOp>();
  auto cleanUp = [&] {
    kernel.addPass(createCanonicalizerPass());
    kernel.addPass(createCSEPass());
  };
  ChooseSchedulePassOptions choice{schedule.str(), target.hasWarpgroupMma()};
  auto scheduleLaunches = [&] {
    kernel.addPass(createChooseSchedulePass(choice));
    kernel.addPass(createSplitAxesPass());
    kernel.addPass(createExpandMimoPass());
    kernel.addPass(createChunkScansPass());
    cleanUp();
  };
  kernel.addPass(createChooseSchedulePass(choice));
  kernel.addPass(createExpandMimoGradientPass());
  kernel.addPass(createSaveExtremesPass());
  scheduleLaunches();
  kernel.addPass(createOutlineLaunchesPass());
  cleanUp();
  // Again, for the launches that outlining has made.
  scheduleLaunches();
  kernel.addPass(createFuseCarriesPass());
  cleanUp();
  kernel.addPass(createOrderSequencesPass());

  passes.addPass(createTilePass());
  passes.addPass(createCSEPass());
  passes.addPass(createAssignLayoutsPass());
  passes.addPass(createStageSharedPass());
  if (target.hasWarpgroupMma())
    passes.addPass(createUseWarpgroupsPass({/*remarks=*/true}));
  if (target.hasTensorCopies())
    passes.addPass(createUseTensorCopiesPass());
  passes.addPass(createSwizzlePass());
  passes.addPass(createOrderOpsPass());
  passes.addPass(createPipelinePass({target.sharedMemoryLimit}));
  passes.addPass(createAllocateSharedPass({target.sharedMemoryLimit}));
  passes.addPass(createPlaceBarriersPass());
}

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  ListOption<std::string> bindings{*this, "bindings",
                                   llvm::cl::desc("name=value words")};
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The architecture"),
                           llvm::cl::init("sm_80")};
  Option<std::string> schedule{*this, "schedule",
                               llvm::cl::desc("Schedule words to pin")};
  Option<bool> backward{*this, "backward",
                        llvm::cl::desc("Lower the kernel's derivative")};
  Option<bool> exactStrides{*this, "exact-strides",
                            llvm::cl::desc("Rely on the variant's strides"),
                            llvm::cl::init(true)};
};
} // namespace

void ssm::registerLoweringPipeline() {
  PassPipelineRegistration<PipelineOptions>(
      "ssm-lower", "Lowers a source kernel to a plan and per-thread code",
      [](OpPassManager &passes, const PipelineOptions &options) {
        passes.addPass(createInlinePass());
        passes.addPass(createCheckPass());
        addCoreFormPasses(passes, llvm::to_vector(options.bindings),
                          options.backward, options.exactStrides);
        // The last pass reports an unknown architecture.
        addTilingPasses(passes, options.schedule,
                        llvm::expectedToOptional(Target::lookup(options.arch))
                            .value_or(Target::all().front()));
        passes.addPass(createConvertTileToNVVMPass({options.arch}));
      });
}

static int64_t getSharedBytes(ModuleOp module) {
  uint64_t shared = 0;
  module->walk([&](tile::LaunchOp launch) {
    shared = std::max(shared, launch.getShared());
  });
  return static_cast<int64_t>(shared);
}

/// Beyond this the assembler takes minutes, for code that spills anyway.
static bool isQuickToAssemble(ModuleOp module) {
  constexpr uint64_t mostElements = 20000;
  return succeeded(tile::forEachLaunch(module, [](const tile::Launch &launch) {
    return success(launch.countElements() <= mostElements);
  }));
}

/// Lowers a kernel in core form to tiles, with the largest schedule that fits.
static FailureOr<OwningOpRef<ModuleOp>>
tileToFit(ModuleOp core, StringRef words, const Target &target) {
  for (int shrink = 0;; ++shrink) {
    OwningOpRef<ModuleOp> module = core.clone();
    PassManager passes(core.getContext());
    addTilingPasses(passes, ("shrink=" + Twine(shrink) + " " + words).str(),
                    target);
    // A value may be too large for a block; only the last try reports it.
    bool isLast = shrink == maxShrink;
    ScopedDiagnosticHandler quiet(core.getContext(), [&](Diagnostic &found) {
      return success(!isLast &&
                     found.getSeverity() == DiagnosticSeverity::Error);
    });
    bool isTiled = succeeded(passes.run(*module));
    if (isTiled &&
        (isLast || (getSharedBytes(*module) <= target.sharedMemoryLimit &&
                    isQuickToAssemble(*module))))
      return module;
    if (isLast)
      return failure();
  }
}

FailureOr<OwningOpRef<ModuleOp>>
ssm::lowerCandidate(ModuleOp source, const LoweringOptions &options,
                    const Recipe &recipe) {
  OwningOpRef<ModuleOp> core = source.clone();
  if (failed(prepareKernel(*core, options.bindings, options.backward,
                           recipe.exactStrides)))
    return failure();
  const Target &target = options.target;
  StringRef words = recipe.words;
  FailureOr<OwningOpRef<ModuleOp>> module = tileToFit(*core, words, target);
  if (failed(module))
    return failure();
  // If two blocks of GEMMs cannot share a processor, one takes the warps of
  // both.
  auto chosen = (**module)->getAttrOfType<StringAttr>(scheduleAttrName);
  if (Schedule schedule = *Schedule::parse(chosen, **module);
      schedule.wgmma && schedule.occupancy == 2 && !schedule.shrink &&
      getSharedBytes(**module) >
          schedule.getSharedBudget(target.sharedMemoryLimit) &&
      !words.contains("warps=") && !words.contains("occupancy="))
    module = tileToFit(*core,
                       ("warps=8 occupancy=1 waves=1 fill=" +
                        Twine(Schedule::oneWaveFill) + " " + words)
                           .str(),
                       target);
  PassManager passes(source.getContext());
  passes.addPass(createConvertTileToNVVMPass({target.name.str()}));
  if (failed(module) || failed(passes.run(**module)))
    return failure();
  return module;
}

FailureOr<std::vector<Recipe>>
ssm::listCandidates(ModuleOp source, const LoweringOptions &options) {
  std::string words = StringRef(llvm::join(options.schedule, " ")).trim().str();
  Schedule pinned;
  OwningOpRef<ModuleOp> core = source.clone();
  if (failed(pinned.update(words, source.getLoc())) ||
      failed(prepareKernel(*core, options.bindings, options.backward,
                           /*exactStrides=*/true)))
    return failure();

  std::vector<Recipe> recipes;
  std::string general;
  if (words.empty()) {
    KernelOp kernel = *getOnlyKernel(*core);
    SmallVector<Strategy> strategies = listStrategies(kernel);
    for (auto [index, strategy] : llvm::enumerate(strategies)) {
      StringRef name = getStrategyName(strategy);
      std::string own = name.str();
      for (StringRef tuned : options.tuned)
        if (tuned.split(' ').first == name)
          own = tuned;
      if (index && strategy == strategies[index - 1])
        own = name.str() + " narrow=1";
      recipes.push_back({true, own});
    }
    general = getStrategyName(getGeneralStrategy(kernel));
  } else {
    general = getStrategyName(pinned.strategy);
    // A pinned schedule gives a row the same bits in any batch.
    if (!StringRef(words).contains("waves="))
      general += " segment=16";
    recipes.push_back({true, general + " " + words});
  }
  recipes.back().words += " fill=0";
  // One candidate serves all other strides, whatever the shape.
  if (options.anyStrides)
    recipes.push_back({false, general + " fill=0"});
  return recipes;
}
