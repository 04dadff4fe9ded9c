"""Random valid kernels, as statements that can be dropped and rewired."""

import random
import re
from dataclasses import dataclass, field, replace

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


# Each keeps values near 1 and stays inside its domain. `$` starts a local name.
UNARY = [
    "$out = arith.negf $x : f32",
    "$out = math.tanh $x : f32",
    "$a = math.tanh $x : f32\n$out = math.exp $a : f32",
    "$a = math.tanh $x : f32\n$out = math.expm1 $a : f32",
    "$a = math.tanh $x : f32\n$out = math.sin $a : f32",
    "$a = math.tanh $x : f32\n$out = math.cos $a : f32",
    "$a = arith.mulf $x, $x : f32\n$out = math.log1p $a : f32",
    "$one = arith.constant 1.0 : f32\n$a = math.fma $x, $x, $one : f32\n$out = math.rsqrt $a : f32",
    "$one = arith.constant 1.0 : f32\n$a = math.fma $x, $x, $one : f32\n$out = math.log $a : f32",
]
SMOOTH_BINARY = [
    "$out = arith.addf $x, $y : f32",
    "$out = arith.subf $x, $y : f32",
    "$out = arith.mulf $x, $y : f32",
    "$out = arith.mulf $x, $y : f32",
    "$one = arith.constant 1.0 : f32\n$a = math.fma $y, $y, $one : f32\n"
    "$out = arith.divf $x, $a : f32",
]
KINKED_BINARY = ["$out = arith.maximumf $x, $y : f32", "$out = arith.minnumf $x, $y : f32"]

SIMPLE_SCAN = """\
$out, $last = ssm.scan along {along} ($x){init} identity({identity} : f32) {{
^bb0($earlier: f32, $later: f32):
  $both = arith.{combine} $earlier, $later : f32
  ssm.yield $both : f32
}}"""
RECURRENCE = """\
$decay = math.tanh $y : f32
$out, $last = ssm.recurrence along {along} ($decay, $x){init}"""
# The input goes last, so that the tuple is not that of a recurrence.
AFFINE_SCAN = """\
$decay = math.tanh $y : f32
$out, $products, $last, $product = ssm.scan along {along} ($x, $decay)
    identity(0.0 : f32, 1.0 : f32) {{
^bb0($x0: f32, $a0: f32, $x1: f32, $a1: f32):
  $sum = math.fma $a1, $x0, $x1 : f32
  $a = arith.mulf $a0, $a1 : f32
  ssm.yield $sum, $a : f32, f32
}}"""
SEGMENTED_SCAN = """\
$out, $flags, $last, $flag = ssm.scan along {along} ($x, $if)
    identity(0.0 : f32, false) {{
^bb0($x0: f32, $reset0: i1, $x1: f32, $reset1: i1):
  $both = arith.addf $x0, $x1 : f32
  $sum = arith.select $reset1, $x1, $both : f32
  $reset = arith.ori $reset0, $reset1 : i1
  ssm.yield $sum, $reset : f32, i1
}}"""
COUNTING_SCAN = """\
$step = arith.extui $if : i1 to i64
$counts, $count = ssm.scan along {along} ($step) identity(0 : i64) {{
^bb0($earlier: i64, $later: i64):
  $both = arith.addi $earlier, $later : i64
  ssm.yield $both : i64
}}
$out = arith.sitofp $counts : i64 to f32
$last = arith.sitofp $count : i64 to f32"""
STEP_CARRY = """\
$out, $last = ssm.carry along {along} chunk 1 as {inner} at $start
    inputs($xi = $x : f32) states($state = $init : f32) {{
  $half = arith.constant 0.5 : f32
  $sum = math.fma $half, $state, $xi : f32
  $next = math.tanh $sum : f32
  ssm.yield $sum, $next : f32, f32
}}"""
CHUNK_CARRY = """\
$out, $last = ssm.carry along {along} chunk {chunk} as {inner} at $start
    inputs($xi = $x : f32) states($state = $init : f32) {{
  $half = arith.constant 0.5 : f32
  $shifted = arith.addf $xi, $state : f32
  $sum = ssm.reduce add $xi over [{inner}]
  $next = math.fma $half, $state, $sum : f32
  ssm.yield $shifted, $next : f32, f32
}}"""
# These two leave the chunk's length to the schedule, and are affine in their states.
TWIN_CARRY = """\
$out, $last = ssm.carry along {along} chunk max 16 as {inner} at $start
    inputs($xi = $x : f32) states($state = $init : f32) {{
  ssm.axis {inner}_twin like {inner}
  $row = ssm.index {inner}
  $column = ssm.index {inner}_twin
  $is_seen = arith.cmpi {seen}, $row, $column : i64
  $other = ssm.take $xi[{inner} = $column] : f32
  $zero = arith.constant 0.0 : f32
  $term = arith.select $is_seen, $other, $zero : f32
  $so_far = ssm.reduce add $term over [{inner}_twin]
  $running = arith.addf $so_far, $state : f32
  $sum = ssm.reduce add $xi over [{inner}]
  $next = arith.addf $state, $sum : f32
  ssm.yield $running, $next : f32, f32
}}"""
# Each step writes its input less a share of all that was written before.
SOLVE_CARRY = """\
$out, $last = ssm.carry along {along} chunk max 16 as {inner} at $start
    inputs($xi = $x : f32) states($state = $init : f32) {{
  ssm.axis {inner}_twin like {inner}
  $share = arith.constant 0.25 : f32
  $known = arith.mulf $share, $state : f32
  $wanted = arith.subf $xi, $known : f32
  $written = ssm.solve $share, $wanted along {inner}{reverse} over {inner}_twin
  $sum = ssm.reduce add $written over [{inner}]
  $next = arith.addf $state, $sum : f32
  ssm.yield $written, $next : f32, f32
}}"""
MIMO = """\
$square = arith.mulf $decay, $decay : f32
$rate = arith.constant -0.1 : f32
$log = arith.mulf $square, $rate : f32
$out, $last = ssm.mimo_chunk along {along} keys [{keys}] values [p] ranks [{ranks}] ($q, $k, $v)
    log_decay($log) weight($weight) self_weight($own){turn}{init} like %{like}"""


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
            self.take: 1,
            self.reduce: 2,
            self.contract: 2,
            self.scan: 4,
            self.carry: 2,
        }
        if {"t", "n", "p"} <= set(self.axes):
            steps[self.mimo_chunk] = 5
        self.load(frozenset(self.axes) if self.chance(0.5) else self.subset(self.axes))
        for _ in range(self.random.randint(1, 6)):
            self.random.choices(list(steps), list(steps.values()))[0]()
        extra = self.random.sample(self.values[:-1], min(len(self.values) - 1, 2))
        if not self.differentiable and self.chance(0.06):
            self.update(self.values[-1])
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

    def unary(self) -> None:
        x = self.latest()
        self.emit(self.random.choice(UNARY), {"out": x}, x=x)

    def binary(self) -> None:
        x, y = self.latest(), self.operand(frozenset(self.axes))
        # Rounding may move a value across a kink, which changes a gradient by much.
        forms = SMOOTH_BINARY + ([] if x.rounded or y.rounded else KINKED_BINARY)
        self.emit(self.random.choice(forms), {"out": _derive("", x, y)}, x=x, y=y)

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
            [SIMPLE_SCAN] * 2 + [RECURRENCE] * 3 + [AFFINE_SCAN, SEGMENTED_SCAN, COUNTING_SCAN]
        )
        combine, identity = "addf", "0.0"
        if form == SIMPLE_SCAN and not operands["x"].rounded and self.chance(0.4):
            combine, identity = "maximumf", "0xFF800000"
        if "$y" in form:
            operands["y"] = self.operand(frozenset(self.axes))
        # An init keeps the identity of a maximum, which is infinite, out of the results.
        if "{init}" in form and (combine != "addf" or self.chance(0.5)):
            operands["init"] = self.operand(frozenset(self.axes) - {axis})
        along = self.direction(axis)
        if form != RECURRENCE and self.chance(0.3):
            along += " exclusive"
        init = " init($init)" if "init" in operands else ""
        text = form.format(along=along, init=init, combine=combine, identity=identity)
        self.emit_walk((self.condition(axis) if "$if" in form else "") + text, axis, **operands)

    def carry(self) -> None:
        x = self.latest()
        axis = self.pick_axis(x)
        init = self.operand(frozenset(self.axes) - {axis})
        form = self.random.choice([STEP_CARRY, CHUNK_CARRY, TWIN_CARRY, SOLVE_CARRY])
        along = self.direction(axis)
        text = form.format(
            along=along,
            reverse=along.removeprefix(axis),
            seen="sge" if along == axis else "sle",
            chunk=self.random.choice([2, 5, 16]),
            inner=f"inner{len(self.statements)}",
        )
        self.emit_walk(
            text, axis, x=replace(x, rounded=x.rounded or form == SOLVE_CARRY), init=init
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
        text = MIMO.format(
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
