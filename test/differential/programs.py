"""Random valid kernels, as statements that can be dropped and rewired."""

import random
import re
from dataclasses import dataclass, field, replace

import forms
from steps import StepWriter

STATIC_AXES = {"n": 256, "p": 256, "r": 8, "half": 2, "m": 256}
# A factored axis, and its outer and inner factors. Values vary over the factors.
FACTORS = {"h": ("g", "j"), "s": ("chunks", "i")}
PADDED_CHUNK = 8
AXIS_SETS = [
    ("t", "c"),
    ("b", "t", "c"),
    ("t", "c", "n"),
    ("b", "t", "c", "n"),
    ("b", "n", "p"),
    ("t", "n", "p"),
    ("b", "t", "n", "p"),
    ("t", "r", "n", "p"),
    ("t", "half", "n", "p"),
    ("b", "t", "m", "r", "half", "n", "p"),
    ("t", "g", "j", "n"),
    ("t", "g", "j", "n", "p"),
    ("b", "chunks", "i"),
]
NAME = re.compile(r"%\w+")


@dataclass(frozen=True)
class Value:
    name: str
    axes: frozenset[str]
    """Those that it may vary over."""
    walked: frozenset[str] = frozenset()
    """Axes that a scan or a carry went along to compute it."""
    rounded: bool = False
    """Whether a GEMM, which rounds its operands, went into it."""


@dataclass(frozen=True)
class Buffer:
    name: str
    kind: str
    axes: tuple[str, ...]
    holds_integers: bool = False


@dataclass(frozen=True)
class Statement:
    """Some lines of a kernel. One that has no results is a store."""

    text: str
    results: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Program:
    axes: tuple[str, ...]
    buffers: tuple[Buffer, ...]
    statements: tuple[Statement, ...]
    packed: bool = False
    """Whether `b` stands for the sequences of a packed batch."""

    def pruned(self) -> "Program":
        """Without what no store needs."""
        kept: list[Statement] = []
        used: set[str] = set()
        for statement in reversed(self.statements):
            if not statement.results or any(each.name in used for each in statement.results):
                kept.insert(0, statement)
                used.update(NAME.findall(statement.text))
        buffers = tuple(each for each in self.buffers if f"%{each.name}" in used)
        return replace(self, buffers=buffers, statements=tuple(kept))

    def signature(self) -> list[Buffer]:
        """The buffers, and an unused input for each extent that no other gives."""
        text = "\n".join(each.text for each in self.statements)
        needed = {axis for axis in self.axes if re.search(rf"(?<![%\w]){axis}\b", text)}
        needed.update(axis for each in self.buffers for axis in each.axes)
        for whole, parts in FACTORS.items():
            if needed & {whole, *parts}:
                needed = needed - set(parts) | {whole} | ({"g"} if whole == "h" else set())
        named = {axis for each in self.buffers if each.kind != "out" for axis in each.axes}
        extra = [Buffer(f"size_{axis}", "in", (axis,), True) for axis in sorted(needed - named)]
        if not self.packed:
            return [*self.buffers, *extra]
        bounds = Buffer("cu_seqlens", "in", ("bounds",), True)
        row = Buffer("size_row", "in", ("t",), True)
        return [*map(_pack, [*self.buffers, *extra, row]), bounds]

    def render(self) -> str:
        buffers = self.signature()
        named = {axis for each in buffers for axis in each.axes}
        lines = [
            f"ssm.axis {axis} max {most}" for axis, most in STATIC_AXES.items() if axis in named
        ]
        if "h" in named:
            lines.append("ssm.factor h = g x j")
        if "s" in named:
            lines.append(f"%chunk = arith.constant {PADDED_CHUNK} : i64")
            lines += ["ssm.axis i = %chunk", "ssm.factor s = chunks x i padded"]
        if self.packed:
            lines.append("ssm.sequences seq in [b, t] at %cu_seqlens")
        lines += [line for each in self.statements for line in each.text.splitlines()]
        signature = ",\n    ".join(_declare(each) for each in buffers)
        body = "".join(f"  {line}\n" for line in lines)
        return f"ssm.kernel @random(\n    {signature}) {{\n{body}}}\n"


def _pack(buffer: Buffer) -> Buffer:
    if "t" not in buffer.axes:
        return replace(buffer, axes=tuple("seq" if axis == "b" else axis for axis in buffer.axes))
    return buffer if "b" in buffer.axes else replace(buffer, axes=("b", *buffer.axes))


def _declare(buffer: Buffer) -> str:
    suffix = " : int" if buffer.holds_integers else " : f32" if buffer.kind == "out" else ""
    return f"{buffer.kind} %{buffer.name}[{', '.join(buffer.axes)}]{suffix}"


def _derive(name: str, *operands: Value) -> Value:
    return Value(
        name,
        frozenset().union(*(each.axes for each in operands)),
        frozenset().union(*(each.walked for each in operands)),
        any(each.rounded for each in operands),
    )


@dataclass
class Generator:
    random: random.Random
    axes: tuple[str, ...]
    packed: bool
    differentiable: bool
    """Whether to keep to what has a derivative."""
    buffers: list[Buffer] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)

    def program(self) -> Program:
        steps = {
            self.unary: 2,
            self.binary: 5,
            self.select: 1,
            self.shifted_load: 1,
            self.gather: 1,
            self.window: 1,
            self.take: 1,
            self.reduce: 2,
            self.contract: 2,
            self.scan: 4,
            self.carry: 2,
        }
        if {"t", "n", "p"} <= set(self.axes):
            steps |= {self.mimo_chunk: 4, self.matrix_state: 4}
        self.load(frozenset(self.axes) if self.chance(0.5) else self.subset(self.axes))
        for _ in range(self.random.randint(1, 6)):
            self.random.choices(list(steps), list(steps.values()))[0]()
        extra = self.random.sample(self.values[:-1], min(len(self.values) - 1, 2))
        if not self.differentiable and self.chance(0.1):
            has_rows = "b" in self.axes and not self.packed
            (self.update_pool if has_rows and self.chance(0.5) else self.update)(self.values[-1])
        else:
            for value in [self.values[-1], *(each for each in extra if self.chance(0.4))]:
                self.store(value)
        return Program(self.axes, tuple(self.buffers), tuple(self.statements), self.packed).pruned()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def subset(self, axes: frozenset[str] | tuple[str, ...]) -> frozenset[str]:
        return frozenset(axis for axis in sorted(axes) if self.chance(0.7))

    def pick_axis(self, value: Value) -> str:
        """Mostly one that the value varies over."""
        own = [axis for axis in self.crossable() if axis in value.axes]
        return self.random.choice(own if own and self.chance(0.9) else self.crossable())

    def crossable(self) -> list[str]:
        """The axes whose positions a statement may mix."""
        return [axis for axis in self.axes if not (self.packed and axis == "b")]

    def shiftable(self, axis: str) -> bool:
        is_factor = any(axis in parts for parts in FACTORS.values())
        return not (self.differentiable and is_factor)

    def latest(self) -> Value:
        return self.values[-1] if self.chance(0.8) else self.random.choice(self.values)

    def operand(self, within: frozenset[str]) -> Value:
        """An earlier value or a new input, that varies only over these axes."""
        fitting = [each for each in self.values if each.axes <= within]
        if fitting and self.chance(0.4):
            return self.random.choice(fitting)
        return self.load(self.subset(within))

    def buffer(self, kind: str, axes: frozenset[str], integers: bool = False) -> Buffer:
        names = [axis for axis in self.axes if axis in axes]
        for whole, (outer, inner) in FACTORS.items():
            if {outer, inner} <= axes and self.chance(0.8):
                names = [whole if axis == outer else axis for axis in names if axis != inner]
        self.buffers.append(Buffer(f"{kind}{len(self.buffers)}", kind, tuple(names), integers))
        return self.buffers[-1]

    def emit(self, text: str, results: dict[str, Value], /, **operands: Value) -> Value:
        """Adds a statement, whose `results` are by local name, and returns the last one."""
        prefix = f"%v{len(self.statements)}_"
        text = re.sub(
            r"\$(\w+)",
            lambda name: operands[name[1]].name if name[1] in operands else prefix + name[1],
            text,
        )
        named = tuple(replace(value, name=prefix + name) for name, value in results.items())
        self.statements.append(Statement(text, named))
        self.values += named
        return self.values[-1]

    def condition(self, axis: str) -> str:
        """Lines that define `$if`, which varies over the axis."""
        return (
            f"$position = ssm.index {axis}\n"
            f"$period = arith.constant {self.random.choice([2, 3, 7, 50])} : i64\n"
            "$phase = arith.remsi $position, $period : i64\n"
            "$wanted = arith.constant 1 : i64\n"
            f"$if = arith.cmpi {self.random.choice(['eq', 'ne'])}, $phase, $wanted : i64\n"
        )

    def shift(self, axis: str) -> str:
        """Lines that define `$at`, a position near the present one."""
        return (
            f"$here = ssm.index {axis}\n"
            f"$by = arith.constant {self.random.choice([-6, -3, -1, 1, 2])} : i64\n"
            "$at = arith.addi $here, $by : i64\n"
        )

    def direction(self, axis: str) -> str:
        return axis + (" reverse" if self.chance(0.3) else "")

    def load(self, axes: frozenset[str]) -> Value:
        return self.emit(
            f"$out = ssm.load %{self.buffer('in', axes).name}", {"out": Value("", axes)}
        )

    def indexed_load(self, index: str, axis: str, index_axes: frozenset[str]) -> None:
        previous = self.latest()
        axes = self.subset(self.axes) - {part for parts in FACTORS.values() for part in parts}
        buffer = self.buffer("in", axes | {axis})
        result = _derive("", previous, Value("", axes - {axis} | index_axes))
        text = f"$out = ssm.load %{buffer.name}[{axis} = $at] else $x"
        self.emit(index + text, {"out": result}, x=previous)

    def shifted_load(self) -> None:
        axis = self.random.choice(self.crossable())
        if self.shiftable(axis):
            self.indexed_load(self.shift(axis), axis, frozenset([axis]))

    def gather(self) -> None:
        axes = self.subset(self.axes)
        index = f"$at = ssm.load %{self.buffer('in', axes, integers=True).name}\n"
        self.indexed_load(index, self.random.choice(self.crossable()), axes)

    def window(self) -> None:
        """A convolution, of an input or of an earlier value."""
        x = self.latest()
        axis = self.pick_axis(x)
        short = [each for each in self.axes if each in ("r", "half", "m", "n") and each != axis]
        if not short or not self.shiftable(axis):
            return
        taps = next((each for each in short if each != "n"), "n")
        weight = self.load(self.subset(self.axes) - {axis} | {taps})
        read = f"ssm.take $x[{axis} = $at] : f32"
        if self.chance(0.6):
            x = Value("", self.subset(self.axes) - {taps, *sum(FACTORS.values(), ())} | {axis})
            read = f"ssm.load %{self.buffer('in', x.axes).name}[{axis} = $at]"
        sign, offset = self.random.choice(["addi", "subi"]), self.random.choice([-3, -1, 0])
        text = forms.WINDOW.format(axis=axis, taps=taps, offset=offset, sign=sign, read=read)
        result = replace(_derive("", x, weight), axes=(x.axes | weight.axes | {axis}) - {taps})
        self.emit(text, {"out": result}, x=x, weight=weight)

    def unary(self) -> None:
        x = self.latest()
        self.emit(self.random.choice(forms.UNARY), {"out": x}, x=x)

    def binary(self) -> None:
        x, y = self.latest(), self.operand(frozenset(self.axes))
        # Rounding may move a value across a kink, which changes a gradient by much.
        choices = forms.SMOOTH_BINARY + ([] if x.rounded or y.rounded else forms.KINKED_BINARY)
        self.emit(self.random.choice(choices), {"out": _derive("", x, y)}, x=x, y=y)

    def select(self) -> None:
        x, y = self.latest(), self.operand(frozenset(self.axes))
        axis = self.pick_axis(x)
        text = self.condition(axis) + "$out = arith.select $if, $x, $y : f32"
        self.emit(text, {"out": _derive("", x, y, Value("", frozenset([axis])))}, x=x, y=y)

    def take(self) -> None:
        x = self.latest()
        axis = self.pick_axis(x)
        if not self.shiftable(axis):
            return
        text = f"$out = ssm.take $x[{axis} = $at] : f32"
        if self.chance(0.3) and (axis in STATIC_AXES or axis not in x.walked):
            index, axes = "$at = arith.constant 1 : i64\n", x.axes - {axis}
        else:
            index, axes = self.shift(axis), x.axes | {axis}
        self.emit(index + text, {"out": replace(x, axes=axes)}, x=x)

    def reduce(self) -> None:
        x = self.latest()
        over = {self.pick_axis(x) for _ in range(self.random.choice([1, 1, 2]))}
        kind = "add" if x.rounded else self.random.choice(["add", "add", "max", "min"])
        text = f"$out = ssm.reduce {kind} $x over [{', '.join(sorted(over))}]"
        self.emit(text, {"out": replace(x, axes=x.axes - over)}, x=x)

    def main_input(self) -> str:
        return next(each.name for each in self.buffers if not each.holds_integers)

    def contract(self) -> None:
        x = self.latest()
        axis = self.pick_axis(x)
        y = self.load(self.subset(self.axes) | {axis})
        result = replace(_derive("", x, y), axes=(x.axes | y.axes) - {axis}, rounded=True)
        text = f"$out = ssm.contract $x, $y over [{axis}] like %{self.main_input()}"
        self.emit(text, {"out": result}, x=x, y=y)

    def emit_walk(self, text: str, axis: str, /, **operands: Value) -> None:
        """Adds a statement whose `$out` varies over the axis, and whose `$last` does not."""
        both = _derive("", *operands.values(), Value("", frozenset([axis]), frozenset([axis])))
        results = {"last": replace(both, axes=both.axes - {axis}), "out": both}
        self.emit(text, results, **operands)

    def scan(self) -> None:
        operands = {"x": self.latest()}
        axis = "t" if "t" in self.axes and self.chance(0.6) else self.pick_axis(operands["x"])
        form = self.random.choice(
            [forms.SIMPLE_SCAN] * 2
            + [forms.RECURRENCE] * 3
            + [forms.AFFINE_SCAN, forms.SEGMENTED_SCAN, forms.COUNTING_SCAN]
        )
        combine, identity = "addf", "0.0"
        if form == forms.SIMPLE_SCAN and not operands["x"].rounded and self.chance(0.4):
            combine, identity = "maximumf", "0xFF800000"
        if "$y" in form:
            operands["y"] = self.operand(frozenset(self.axes))
        # An init keeps the identity of a maximum, which is infinite, out of the results.
        if "{init}" in form and (combine != "addf" or self.chance(0.5)):
            operands["init"] = self.operand(frozenset(self.axes) - {axis})
        along = self.direction(axis)
        if form != forms.RECURRENCE and self.chance(0.3):
            along += " exclusive"
        init = " init($init)" if "init" in operands else ""
        text = form.format(along=along, init=init, combine=combine, identity=identity)
        self.emit_walk((self.condition(axis) if "$if" in form else "") + text, axis, **operands)

    def carry(self) -> None:
        x = self.latest()
        axis = self.pick_axis(x)
        init = self.operand(frozenset(self.axes) - {axis})
        form = self.random.choice(
            [forms.STEP_CARRY, forms.CHUNK_CARRY, forms.TWIN_CARRY, forms.SOLVE_CARRY]
        )
        along = self.direction(axis)
        text = form.format(
            along=along,
            reverse=along.removeprefix(axis),
            seen="sge" if along == axis else "sle",
            chunk=self.random.choice([2, 5, 16]),
            inner=f"inner{len(self.statements)}",
        )
        self.emit_walk(
            text, axis, x=replace(x, rounded=x.rounded or form == forms.SOLVE_CARRY), init=init
        )

    def mimo_chunk(self) -> None:
        axes = frozenset(self.axes)
        ranks, keys = axes & {"r"}, axes & {"half", "n"}
        steps = axes - keys - {"p", "r", "m"}

        def matrix(own: frozenset[str]) -> Value:
            if self.chance(0.3):
                return self.operand(steps | ranks | own)
            return self.load(self.subset(steps) | ranks | own | {"t"})

        operands = {"q": matrix(keys), "k": matrix(keys), "v": matrix(frozenset("p"))}
        operands |= {name: self.operand(steps) for name in ["decay", "weight", "own"]}
        if self.chance(0.4):
            operands["init"] = self.operand(axes - {"t", "r", "m"})
        angles = "m" if "m" in axes else "n"
        if "half" in axes and self.chance(0.8):
            operands["angle"] = self.operand(steps | {angles})
        text = forms.MIMO.format(
            keys=", ".join(sorted(keys)),
            turn=f" turn($angle over {angles}) pairs(half, n)" if "angle" in operands else "",
            along=self.direction("t"),
            ranks=", ".join(ranks),
            init=" init($init)" if "init" in operands else "",
            like=self.main_input(),
        )
        own = Value("", ranks | keys | {"t", "p"}, frozenset("t"), True)
        both = _derive("", *operands.values(), own)
        last, out = (replace(both, axes=both.axes - gone - {"m"}) for gone in [{"t", "r"}, keys])
        self.emit(text, {"last": last, "out": out}, **operands)

    def matrix_state(self) -> None:
        """A chunk algorithm of the prelude, or a recurrence that the compiler may raise to one."""
        steps = frozenset(self.axes) - set(STATIC_AXES)
        step = forms.DELTA_STEP if self.chance(0.3) else StepWriter(self.random).body()
        one_step = "1", self.chance(0.5), step
        chunk, is_keyed, body = self.random.choice([*forms.CHUNK_ALGORITHMS, *[one_step] * 3])
        operands = {
            name: self.load(self.subset(steps) | {"t", own})
            for name, own in [("q", "n"), ("k", "n"), ("v", "p")]
        }
        operands["decay"] = self.operand(steps | {"n"} if is_keyed else steps)
        operands |= {"gain": self.operand(steps), "init": self.operand(steps - {"t"} | {"n", "p"})}
        form = forms.ATTENTION_RECURRENCE if chunk == "1" and self.chance(0.2) else None
        names = dict(inner=f"inner{len(self.statements)}", like=self.main_input())
        text = (forms.MATRIX_OPERANDS + (form or forms.MATRIX_CARRY)).format(
            rate=self.random.choice(["0.002", "-0.05", "-1.0", "-8.0"]),
            # The prelude's algorithms take a chunk's steps in rising order.
            along=self.direction("t") if chunk == "1" else "t",
            chunk=chunk,
            body=body.format(**names),
            **names,
        )
        both = _derive("", *operands.values(), Value("", frozenset("tnp"), frozenset("t"), True))
        last, out = (replace(both, axes=both.axes - {gone}) for gone in "tn")
        self.emit(text, {"last": last, "out": out}, **operands)

    def stored_axes(self, value: Value) -> frozenset[str]:
        # Whatever depends on a step or a length varies over the sequences.
        axes = value.axes | ({"b"} if self.packed else frozenset())
        return axes | (self.subset(self.axes) if self.chance(0.1) else frozenset())

    def update(self, value: Value) -> None:
        axes = self.stored_axes(value)
        self.buffers[-1] = replace(self.buffer("inout", axes), name="state")
        text, source = "", "%state"
        if self.chance(0.5) and (named := set(self.buffers[-1].axes) & set(self.crossable())):
            axis = self.random.choice(sorted(named))
            text, source = self.shift(axis), f"%state[{axis} = $at]"
        text += f"$old = ssm.load {source}\n$new = arith.addf $old, $x : f32\n"
        text += "ssm.store $new, %state"
        self.emit(text, {}, x=value)

    def update_pool(self, value: Value) -> None:
        own = self.buffer("inout", self.stored_axes(value) - {"b"})
        self.buffers[-1] = replace(own, name="state", axes=("slot", *own.axes))
        self.buffers.append(Buffer("slots", "in", ("b",), holds_integers=True))
        self.emit(forms.POOL, {}, x=value)

    def store(self, value: Value) -> None:
        axes = self.stored_axes(value)
        text = f"ssm.store $x, %{self.buffer('out', axes).name}"
        if axes and self.chance(0.15):
            text = self.condition(self.random.choice(sorted(axes))) + text + " if $if"
        self.emit(text, {}, x=value)


def generate(generator: random.Random, differentiable: bool) -> Program:
    axes = generator.choice(AXIS_SETS)
    packed = {"b", "t"} <= set(axes) and generator.random() < 0.25
    return Generator(generator, axes, packed, differentiable).program()
