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
  }];
}

def CheckPass : FrontendPass<"ssm-check"> {
  let summary = "Checks the rules that span a whole source kernel";
  let description = [{
    Input: inlined source kernels, which it leaves unchanged. It checks that the
    ops and types are the language's, that each axis is in scope where it is
    used, that no value varies over an axis that its user lacks, and that the
    host can compute extents and requirements.
  }];
}

def PrintAxesPass : FrontendPass<"ssm-print-axes"> {
  let summary = "Reports the axes that each value varies over, as remarks";
}

def SpecializePass : FrontendPass<"ssm-specialize"> {
  let summary = "Binds a variant";
  let description = [{
    Input: a checked kernel. Output: a `specialized` kernel whose signature has
    the storage types and strides, and in whose body options, the presence of
    buffers and static extents are constants that have been folded.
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
    %decay = math.exp %g : f32
    %outer = arith.mulf %k, %v : f32
    %S, %last = ssm.recurrence along t (%decay, %outer)
    %terms = arith.mulf %q, %S : f32
    %y = ssm.reduce add %terms over [n]
    ```

    becomes, if `g` varies over neither `n` nor `p`:

    ```mlir
    %y, %last = ssm.mimo_chunk along t keys [n] values [p] ranks []
        (%q, %k, %v) log_decay(%g) weight(%one) self_weight(%one) init(%zero)
    ```
  }];
}

def ExpandRecurrencePass : FrontendPass<"ssm-expand-recurrence"> {
  let summary = "Writes each recurrence as a scan, and gives each scan inits";
  let description = [{
    A combiner whose arithmetic would turn its identity into NaN is also made to
    pass over it.
  }];
}

def ExpandSequencesPass : FrontendPass<"ssm-expand-sequences"> {
  let summary = "Spells out where each sequence of a batch lies";
  let description = [{
    Input: a specialised kernel. Output: one without `ssm.sequences`. For a
    packed batch, values vary over the axis of sequences and over a new axis
    whose extent is the sequence's length, and further stores zero the steps
    outside every sequence. For a dense one only indices are added.
  }];
}

def ExpandAxesPass : FrontendPass<"ssm-expand-axes"> {
  let summary = "Replaces factored axes by their factors and spells out indices";
  let description = [{
    Input: a specialised kernel. Output: one without `ssm.factor`, in which
    every load and store indexes every axis of its buffer. Under
    `exact_strides`, a broadcast axis is read at position 0.
  }];
}

def ExpandTakePass : FrontendPass<"ssm-expand-take"> {
  let summary = "Recomputes the operand of each take at the new position";
  let description = [{
    Input: a kernel after `ssm-expand-axes`. A take whose operand cannot be
    recomputed stays, unless it is a shift by a few positions along a run-time
    axis, which exclusive scans then make.
  }];
}

def ApproximateMathPass : FrontendPass<"ssm-approximate-math"> {
  let summary = "Rewrites maths into single GPU instructions";
  let description = [{
    Input: the core form. Output: the same, in which the only functions left are
    `exp2`, `log2`, `sin`, `cos`, `sqrt`, `rsqrt`, `tanh` and `1 / x`, each
    marked `fastmath<afn>` to stand for the approximate instruction.
    docs/maths.md has the policy.
  }];
}
