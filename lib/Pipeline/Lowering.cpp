#include "ssm/Pipeline/Lowering.h"

#include "Tile/TileOps.h"
#include "mlir/Transforms/Passes.h"
#include "ssm/Conversion/Passes.h"
#include "ssm/Frontend/Frontend.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Schedule/Residuals.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::ssm;

/// It stands among a schedule's words, but pins nothing.
constexpr StringLiteral exactWord = "exact";

static SmallVector<StringRef> listWords(const LoweringOptions &options) {
  SmallVector<StringRef> words;
  for (StringRef text : options.schedule)
    llvm::SplitString(text, words);
  return words;
}

/// Adds the passes from a source kernel to the form that is scheduled.
static void addPreparingPasses(OpPassManager &passes,
                               const LoweringOptions &options,
                               const Recipe &recipe) {
  passes.addPass(createInlinePass());
  passes.addPass(createCheckPass());
  addCoreFormPasses(passes, options.bindings, options.backward,
                    recipe.exactStrides);
  Schedule pinned{.aligned = recipe.aligned};
  recipe.words.applyTo(pinned);
  bool isAligned = pinned.aligned;
  if (!recipe.unitAxis.empty())
    passes.addNestedPass<KernelOp>(createAssumeUnitPass({recipe.unitAxis}));
  passes.addPass(createApproximateMathPass());
  passes.addNestedPass<KernelOp>(createMergeLoadsPass());
  passes.addNestedPass<KernelOp>(createSpreadOperandsPass());
  passes.addPass(createCSEPass());
  passes.addNestedPass<KernelOp>(createArrangeGemmsPass());
  passes.addNestedPass<KernelOp>(
      createSaveStagesPass({.unaligned = recipe.exactStrides && !isAligned}));
}

/// Adds the passes from there to tiles with barriers.
static void addTilingPasses(OpPassManager &passes, Scheduler &scheduler,
                            const LoweringOptions &options,
                            const Recipe &recipe) {
  const Target &target = options.target;
  OpPassManager &kernel = passes.nest<KernelOp>();
  auto cleanUp = [&] {
    kernel.addPass(createCanonicalizerPass());
    kernel.addPass(createCSEPass());
  };
  auto scheduleLaunches = [&] {
    kernel.addPass(createChooseSchedulePass(scheduler));
    kernel.addPass(createSetChunksPass());
    kernel.addPass(createSplitAxesPass());
    kernel.addPass(createExpandMimoPass());
    kernel.addPass(createChunkScansPass());
    cleanUp();
  };
  kernel.addPass(createChooseSchedulePass(scheduler));
  kernel.addPass(createSetChunksPass());
  if (const std::optional<ResidualLayout> &saved = recipe.residuals)
    kernel.addPass(createSaveResidualsPass(
        {options.backward, saved->walk, saved->reverse, saved->interval,
         saved->narrow, llvm::to_vector(saved->states), saved->inverse}));
  kernel.addPass(createSaveInversesPass());
  kernel.addPass(createExpandMimoGradientPass());
  kernel.addPass(createSaveExtremesPass());
  scheduleLaunches();
  kernel.addPass(createOutlineLaunchesPass());
  cleanUp();
  // Again, for the launches that outlining has made.
  scheduleLaunches();
  kernel.addPass(createExpandSolvePass());
  kernel.addPass(createFuseCarriesPass());
  if (llvm::is_contained(listWords(options), exactWord))
    kernel.addPass(createSplitGemmsPass());
  cleanUp();
  kernel.addPass(createEstimateTimesPass({target.name.str()}));
  kernel.addPass(createOrderSequencesPass());
  kernel.addPass(createGroupLaunchesPass());

  passes.addPass(createTilePass());
  passes.addPass(createCSEPass());
  if (target.hasTensorCopies()) {
    passes.addPass(createSplitRolesPass());
    passes.addPass(createPersistBlocksPass());
  }
  passes.addPass(createAssignLayoutsPass());
  passes.addPass(createStageSharedPass());
  if (target.hasWarpgroupMma())
    passes.addPass(createUseWarpgroupsPass({/*remarks=*/true}));
  if (target.hasTensorCopies())
    passes.addPass(createUseTensorCopiesPass());
  passes.addPass(createSwizzlePass());
  passes.addPass(createOrderOpsPass());
  passes.addPass(createPipelinePass({target.sharedMemoryLimit}));
  passes.addPass(createConnectRolesPass({target.sharedMemoryLimit}));
  passes.addPass(createAllocateSharedPass({target.sharedMemoryLimit}));
  passes.addPass(createPlaceBarriersPass());
}

LogicalResult ssm::runAlone(OpPassManager &passes, ModuleOp module) {
  PassManager manager(module.getContext());
  static_cast<OpPassManager &>(manager) = passes;
  return manager.run(module);
}

static FailureOr<OwningOpRef<ModuleOp>> prepare(ModuleOp source,
                                                const LoweringOptions &options,
                                                const Recipe &recipe,
                                                PipelineRunner run) {
  OwningOpRef<ModuleOp> module = source.clone();
  OpPassManager passes(ModuleOp::getOperationName());
  addPreparingPasses(passes, options, recipe);
  if (failed(run(passes, *module)) || failed(getOnlyKernel(*module)))
    return failure();
  return module;
}

static std::map<int64_t, Footprint> measureLaunches(ModuleOp module) {
  std::map<int64_t, Footprint> footprints;
  (void)tile::forEachLaunch(module, [&](const tile::Launch &launch) {
    Footprint &largest = footprints[launch.schedule.decision];
    largest.sharedBytes =
        std::max(largest.sharedBytes,
                 static_cast<int64_t>(tile::LaunchOp(launch.op).getShared()));
    largest.elements = std::max(largest.elements,
                                static_cast<int64_t>(launch.countElements()));
    return success();
  });
  return footprints;
}

FailureOr<OwningOpRef<ModuleOp>>
ssm::lowerCandidate(ModuleOp source, const LoweringOptions &options,
                    const Recipe &recipe, bool isNeeded, PipelineRunner run) {
  FailureOr<OwningOpRef<ModuleOp>> core = prepare(source, options, recipe, run);
  if (failed(core))
    return failure();
  Scheduler scheduler(options.target, recipe);
  OpPassManager tiling(ModuleOp::getOperationName());
  addTilingPasses(tiling, scheduler, options, recipe);

  // Only the tiles show exactly what a launch takes.
  OwningOpRef<ModuleOp> module;
  auto verdict = Scheduler::Verdict::Revised;
  while (verdict == Scheduler::Verdict::Revised) {
    module = (*core)->clone();
    if (failed(run(tiling, *module)))
      return failure();
    verdict = scheduler.review(measureLaunches(*module));
  }
  // Some calls have only the general candidate, so it may be slow to compile.
  constexpr int64_t mostGeneralElements = 100000;
  isNeeded |= verdict == Scheduler::Verdict::TooLong && !recipe.exactStrides &&
              llvm::all_of(measureLaunches(*module), [](const auto &entry) {
                return entry.second.elements <= mostGeneralElements;
              });
  if (verdict != Scheduler::Verdict::Fits && !isNeeded)
    return OwningOpRef<ModuleOp>();
  if (options.explains)
    scheduler.explain();

  OpPassManager conversion(ModuleOp::getOperationName());
  conversion.addPass(createPlaceEvaluationsPass());
  conversion.addPass(createPlaceGemmWaitsPass());
  conversion.addPass(createPeelLoopsPass());
  conversion.addPass(createConvertTileToNVVMPass({options.target.name.str()}));
  conversion.addPass(createJoinLaunchesPass());
  if (failed(run(conversion, *module)))
    return failure();
  return module;
}

/// Gives each tuned schedule the place of the model's for its strategy.
static LogicalResult useTunedSchedules(std::vector<Recipe> &recipes,
                                       ArrayRef<std::string> schedules,
                                       Location loc) {
  for (StringRef text : schedules) {
    FailureOr<ScheduleWords> words = ScheduleWords::parse(text, loc);
    if (failed(words))
      return failure();
    Schedule tuned = words->getSchedule();
    auto isReplaced = [&](const Recipe &recipe) {
      return recipe.exactStrides && recipe.aligned == (tuned.aligned != 0) &&
             recipe.strategy == tuned.strategy;
    };
    if (auto first = llvm::find_if(recipes, isReplaced);
        first != recipes.end()) {
      first->words = *words;
      recipes.erase(std::remove_if(first + 1, recipes.end(), isReplaced),
                    recipes.end());
    }
  }
  return success();
}

/// Both directions must come to the same layout, so it rests only on what their
/// variants have in common: the words for the forward's inputs.
static FailureOr<ResidualLayout> layOutResiduals(ModuleOp source,
                                                 LoweringOptions options,
                                                 const ScheduleWords &pinned) {
  KernelOp kernel = *getOnlyKernel(source);
  llvm::erase_if(options.bindings, [&](StringRef word) {
    StringRef name = getBoundName(word);
    if (Value argument = kernel.lookupArgument(name))
      return kernel.getInfo(argument).getKind() == ArgumentKind::Out;
    return name.consume_front("d_") && kernel.lookupArgument(name);
  });
  options.backward = false;
  FailureOr<OwningOpRef<ModuleOp>> forward =
      prepare(source, options, {.exactStrides = false}, runAlone);
  if (failed(forward))
    return failure();
  FailureOr<ResidualLayout> layout =
      describeResiduals(*getOnlyKernel(**forward));
  if (failed(layout))
    return failure();
  options.backward = true;
  FailureOr<OwningOpRef<ModuleOp>> backward =
      prepare(source, options, Recipe(), runAlone);
  if (failed(backward) ||
      failed(chooseInterval(*layout, *getOnlyKernel(**forward),
                            *getOnlyKernel(**backward), options.target,
                            pinned)))
    return failure();
  return layout;
}

FailureOr<std::vector<Recipe>>
ssm::listCandidates(ModuleOp source, const LoweringOptions &options) {
  SmallVector<StringRef> words = listWords(options);
  llvm::erase(words, exactWord);
  std::string text = llvm::join(words, " ");
  FailureOr<ScheduleWords> pinned = ScheduleWords::parse(text, source.getLoc());
  if (failed(pinned))
    return failure();
  FailureOr<OwningOpRef<ModuleOp>> core =
      prepare(source, options, Recipe(), runAlone);
  if (failed(core))
    return failure();

  std::optional<ResidualLayout> residuals;
  if (options.residuals &&
      !(residuals = layOutResiduals(source, options, *pinned)))
    return failure();

  KernelOp kernel = *getOnlyKernel(**core);
  bool isPinned = !words.empty();
  std::vector<Recipe> recipes = isPinned ? listPinnedRecipes(kernel, *pinned)
                                         : listRecipes(kernel, options.target);
  if (!isPinned &&
      failed(useTunedSchedules(recipes, options.tuned, source.getLoc())))
    return failure();
  if (!options.anyStrides)
    llvm::erase_if(recipes, [](const Recipe &each) { return !each.aligned; });
  if (residuals)
    for (Recipe &recipe : recipes)
      addResiduals(recipe, *residuals);
  return recipes;
}
