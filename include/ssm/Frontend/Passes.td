// The IR in the descriptions is abridged. The lit tests have it in full.

include "mlir/Pass/PassBase.td"

class FrontendPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::math::MathDialect", "::mlir::ssm::SSMDialect"
  ];
}

defvar VariantOptions = [
  ListOption<"bindings", "bindings", "std::string", "name=value words">,
  Option<"exactStrides", "exact-strides", "bool", "false",
         "Let the code rely on the variant's strides">
];

def InlinePass : FrontendPass<"ssm-inline"> {
  let summary = "Inlines every call, linking declarations to the prelude";
  let description = [{
    Input: a source file. Output: its kernels, with no functions or calls. A
    function without a body is taken from `kernels/prelude.mlir`.

    ```mlir
    // Before
    func.func @square(%v: f32) -> f32 { ... }
    %y = func.call @square(%x) : (f32) -> f32
    // After
    %y = arith.mulf %x, %x : f32
    ```
  }];
}

def CheckPass : FrontendPass<"ssm-check"> {
  let summary = "Checks the rules that span a whole source kernel";
  let description = [{
    Input: inlined source kernels, which it leaves unchanged. It checks that the
    ops and types are the language's, that each axis is in scope where it is
    used, that no value varies over an axis that its user lacks, and that the
    host can compute extents and requirements.

    ```mlir
    // Given
    %v = ssm.load %x     // in %x[b, t]
    ssm.store %v, %y     // out %y[b]
    // It reports
    // error: the stored value varies over axis 't', but its place in 'y' does not
    ```
  }];
}

def PrintAxesPass : FrontendPass<"ssm-print-axes"> {
  let summary = "Reports the axes that each value varies over, as remarks";
  let description = [{
    ```mlir
    // Given
    %sum = ssm.reduce add %v over [n]     // %v varies over t and n
    // It reports
    // remark: varies over [t]
    ```
  }];
}

def SpecializePass : FrontendPass<"ssm-specialize"> {
  let summary = "Binds a variant";
  let description = [{
    Input: a checked kernel. Output: a `specialized` kernel whose signature has
    the storage types and strides, and in whose body options, the presence of
    buffers and static extents are constants that have been folded.

    ```mlir
    // Before
    ssm.kernel @k(in %x[t], out %y[t] like %x, option %negate : i1 = false) {
      %result = arith.select %negate, %negated, %v : f32
      ssm.store %result, %y
    // After, with x=bf16
    ssm.kernel @k(in %x[t] : bf16 ..., out %y[t] : bf16 ..., ...) specialized {
      ssm.store %v, %y
    ```
  }];
  let options = VariantOptions;
}

def DifferentiatePass : FrontendPass<"ssm-differentiate"> {
  let summary = "Replaces a kernel by a variant of its reverse-mode derivative";
  let description = [{
    Input: a checked kernel. Output: the specialised kernel `NAME_backward`,
    which recomputes the forward values, takes `d_OUTPUT` and gives `d_INPUT`.

    It takes the place of `ssm-specialize`, since what is absent must be gone
    before it is differentiated. The bindings name the derivative's arguments.

    ```mlir
    // Before
    ssm.kernel @k(in %x[t], out %y[t]) {
      %e = math.exp %v : f32
      ssm.store %e, %y
    // After
    ssm.kernel @k_backward(in %x[t], in optional %d_y[t], out %d_x[t]) specialized {
      %e = math.exp %v : f32
      %d_e = ssm.load %d_y
      %d_v = arith.mulf %d_e, %e : f32
      ssm.store %d_v, %d_x
    ```
  }];
  let options = !listconcat(VariantOptions, [
    Option<"raise", "raise", "bool", "false",
           "Do what ssm-raise does before differentiating">
  ]);
}

def RaisePass : FrontendPass<"ssm-raise"> {
  let summary = "Rewrites one-step recurrences of matrices as chunk algorithms";
  let description = [{
    Input: a specialised kernel. Output: the same, in which each recurrence, scan
    or one-step carry that updates a matrix by a decay, rank-one corrections and
    outer products runs as GEMMs on chunks. A remark says what became of each.

    ```mlir
    // Before
    %decay = math.exp %g : f32
    %outer = arith.mulf %k, %v : f32
    %S, %last = ssm.recurrence along t (%decay, %outer)
    %terms = arith.mulf %q, %S : f32
    %y = ssm.reduce add %terms over [n]
    // After, if g varies over neither n nor p
    %y, %last = ssm.mimo_chunk along t keys [n] values [p] ranks []
        (%q, %k, %v) log_decay(%g) weight(%one) self_weight(%one) init(%zero)
    ```
  }];
}

def MoveScalesPass : FrontendPass<"ssm-move-scales"> {
  let summary = "Takes factors such as norms off the loaded operands of chunks' GEMMs (internal)";
  let description = [{
    Input: a specialised kernel. Output: the same, in which the bf16 GEMMs of a
    carry read loads as they are. A factor that has no static axis goes to the
    result, or to the other operand if the sum runs over it. A derivative does
    without this, since each factor's gradient would take further sums.

    ```mlir
    // Before, where the input %k_i is %k times %norm
    %Sk = ssm.contract %S, %k_i over [n]
    %known = arith.mulf %Sk, %decay : f32
    // After, with both as inputs
    %Sk = ssm.contract %S, %raw_i over [n]
    %both = arith.mulf %decay, %norm_i : f32
    %known = arith.mulf %Sk, %both : f32
    ```
  }];
}

def ExpandRecurrencePass : FrontendPass<"ssm-expand-recurrence"> {
  let summary = "Writes each recurrence as a scan, and gives each scan inits";
  let description = [{
    A combiner whose arithmetic would turn its identity into NaN is also made to
    pass over it.

    ```mlir
    // Before
    %h, %last = ssm.recurrence along t (%a, %x)
    // After. %maps#1 is %h, and %maps#3 is %last.
    %maps:4 = ssm.scan along t (%a, %x) init(%one, %zero) identity(1.0 : f32, 0.0 : f32) {
    ^bb0(%a1: f32, %x1: f32, %a2: f32, %x2: f32):
      ...     // yields a2 * a1 and a2 * x1 + x2
    }
    ```
  }];
}

def ExpandSequencesPass : FrontendPass<"ssm-expand-sequences"> {
  let summary = "Spells out where each sequence of a batch lies";
  let description = [{
    Input: a specialised kernel. Output: one without `ssm.sequences`. For a
    packed batch, values vary over the axis of sequences and over a new axis
    whose extent is the sequence's length, and further stores zero the steps
    outside every sequence. For a dense one only indices are added.

    ```mlir
    // Before
    ssm.sequences seq in [b, t] at %cu_seqlens
    %v = ssm.load %x
    %sum = ssm.reduce add %v over [t]
    // After, for a packed batch. %start and %length come from %cu_seqlens.
    ssm.axis t.packed = %length
    %step = ssm.index t.packed
    %place = arith.addi %start, %step : i64
    %v = ssm.load %x[b = %c0, t = %place] in_bounds [b, t]
    %sum = ssm.reduce add %v over [t.packed]
    ```
  }];
}

def ExpandAxesPass : FrontendPass<"ssm-expand-axes"> {
  let summary = "Replaces factored axes by their factors and spells out indices";
  let description = [{
    Input: a specialised kernel. Output: one without `ssm.factor`, in which
    every load and store indexes every axis of its buffer. Under
    `exact_strides`, a broadcast axis is read at position 0.

    ```mlir
    // Before
    ssm.factor h = g x j
    %v = ssm.load %x
    %sum = ssm.reduce add %v over [h]
    // After
    ssm.axis j = %heads_in_group
    %first = arith.muli %g, %heads_in_group : i64
    %h = arith.addi %first, %j : i64
    %v = ssm.load %x[h = %h] in_bounds [h]
    %sum = ssm.reduce add %v over [g, j]
    ```
  }];
}

def ExpandTakePass : FrontendPass<"ssm-expand-take"> {
  let summary = "Recomputes the operand of each take at the new position";
  let description = [{
    Input: a kernel after `ssm-expand-axes`. A take whose operand cannot be
    recomputed stays, unless it is a shift by a few positions along a run-time
    axis, which exclusive scans then make.

    ```mlir
    // Before
    %v = ssm.load %x[t = %t]
    %e = math.exp %v : f32
    %taken = ssm.take %e[t = %at] else %other : f32
    // After
    %v = ssm.load %x[t = %at]
    %e = math.exp %v : f32
    %is_inside = arith.cmpi ult, %at, %extent : i64
    %taken = arith.select %is_inside, %e, %other : f32
    ```
  }];
}

def ApproximateMathPass : FrontendPass<"ssm-approximate-math"> {
  let summary = "Rewrites maths into single GPU instructions";
  let description = [{
    Input: the core form. Output: the same, in which the only functions left are
    `exp2`, `log2`, `sin`, `cos`, `sqrt`, `rsqrt`, `tanh` and `1 / x`, each
    marked `fastmath<afn>` to stand for the approximate instruction.
    docs/maths.md has the policy.

    ```mlir
    // Before
    %e = math.exp %x : f32
    // After
    %power = arith.mulf %x, %log2e : f32
    %e = math.exp2 %power fastmath<afn> : f32
    ```
  }];
}
