"""A random program with random sizes, layouts and target, and the smaller cases near it."""

import json
import math
import random
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from programs import FACTORS, NAME, PADDED_CHUNK, Buffer, Program, Statement, generate

ARCHITECTURES = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"]
KNOBS = {
    "warps": [1, 2, 4, 8],
    "stages": [0, 1, 2, 3, 5],
    "peel": [0, 1],
    "hoist": [0],
    "tma": [1],
    "overlap": [1],
    "waves": [1, 16],
    "stall": [1],
}
ROLE_KNOBS = {
    "ahead": [0, 104, 104],
    "crew": [1, 2, 4],
    "crews": [1, 2],
    "persist": [0, 1, 2],
    "warps": [4, 8],
    "occupancy": [1],
}
SIZES = {
    "b": [1, 2, 3],
    "t": [1, 2, 7, 16, 33, 64, 100, 300, 1100],
    "c": [1, 3, 8, 24, 32, 70, 130],
    "n": [1, 3, 8, 16, 24, 32, 64],
    "p": [1, 5, 16, 32, 40, 64],
    "r": [1, 2, 3, 4],
    "half": [2],
    "m": [1, 3, 8, 16],
    "g": [1, 2, 3],
    "j": [1, 2, 3, 16],
    "chunks": [1, 2, 9],
    "i": [PADDED_CHUNK],
}
LARGEST_VOLUME = 60_000
# Whole tiles of narrow floats take the fast paths: vectors, tensor cores and tensor copies.
ROUND_SIZES = SIZES | {
    "b": [1, 2],
    "t": [16, 64, 72, 136, 200],
    "c": [8, 64, 136],
    "n": [16, 32, 64, 128],
    "p": [16, 32, 64, 128],
    "r": [1, 2, 4],
    "g": [1, 2],
    "j": [1, 2],
}
LARGEST_ROUND_VOLUME = 600_000


@dataclass(frozen=True)
class Layout:
    dtype: str
    order: tuple[int, ...]
    """Its dimensions, from the one with the largest stride."""
    margin: int = 0
    """Unused elements after each row."""
    offset: int = 0
    broadcast: tuple[int, ...] = ()

    def strides(self, shape: list[int]) -> list[int]:
        strides, stride = [0] * len(shape), 1
        for dimension in reversed(self.order):
            if dimension not in self.broadcast:
                strides[dimension] = stride
                stride = stride * max(shape[dimension], 1) + (self.margin if stride == 1 else 0)
        return strides


@dataclass(frozen=True)
class Tensor:
    name: str
    is_output: bool
    dtype: str
    shape: list[int]
    strides: list[int]
    offset: int


@dataclass(frozen=True)
class Call:
    """All that a run needs. Its text form is a kernel file, with the rest in comments."""

    source: str
    tensors: list[Tensor]
    arch: str
    schedule: str | None
    backward: bool

    def dumps(self) -> str:
        target = {"arch": self.arch, "schedule": self.schedule, "backward": self.backward}
        lines = [target, *map(asdict, self.tensors)]
        return "".join(f"// call: {json.dumps(each)}\n" for each in lines) + self.source

    @staticmethod
    def loads(text: str) -> "Call":
        lines = [line for line in text.splitlines() if line.startswith("// call: ")]
        target, *tensors = (json.loads(line.removeprefix("// call: ")) for line in lines)
        return Call(text, [Tensor(**each) for each in tensors], **target)


@dataclass(frozen=True)
class Case:
    program: Program
    sizes: dict[str, int]
    slack: int
    """How far the padded axis falls short of whole chunks."""
    layouts: dict[str, Layout]
    arch: str
    schedule: str | None
    backward: bool

    def call(self) -> Call:
        sizes = dict(self.sizes)
        for whole, (outer, inner) in FACTORS.items():
            if outer in sizes:
                slack = self.slack if whole == "s" else 0
                sizes[whole] = max(sizes[outer] * sizes[inner] - slack, 0)
        sizes["slot"] = sizes.get("b", 0) + 2
        if self.program.packed:
            sizes |= {"b": 1, "seq": sizes["b"], "bounds": sizes["b"] + 1}
        tensors = []
        for buffer in self.program.signature():
            layout = self.layouts.get(buffer.name) or _plain(buffer)
            shape = [sizes[axis] for axis in buffer.axes]
            placement = shape, layout.strides(shape), layout.offset
            tensors.append(Tensor(buffer.name, buffer.kind == "out", layout.dtype, *placement))
        return Call(self.program.render(), tensors, self.arch, self.schedule, self.backward)

    def smaller(self) -> Iterator["Case"]:
        """Cases that differ in one way, the boldest changes first."""
        if self.backward:
            yield replace(self, backward=False)
        words = (self.schedule or "").split()
        for word in words:
            yield replace(self, schedule=" ".join(w for w in words if w != word) or None)
        for program in _smaller_programs(self.program):
            yield replace(self, program=program)
        used = {each.name: self.layouts.get(each.name) for each in self.program.signature()}
        odd = [
            each for each in self.program.signature() if used[each.name] not in (None, _plain(each))
        ]
        if len(odd) > 1:
            yield replace(self, layouts={})
        for buffer in odd:
            yield replace(self, layouts=self.layouts | {buffer.name: _plain(buffer)})
        for axis, size in self.sizes.items():
            for less in sorted({1, size // 2}):
                if 0 < less < size and axis not in ("i", "half"):
                    yield replace(self, sizes=self.sizes | {axis: less})


def has_gemms(source: str) -> bool:
    """Each matrix state normalizes its keys, and the compiler may raise one that has no GEMM."""
    return bool(re.search(r"ssm\.(contract|solve|mimo_chunk)|@l2_normalize_if", source))


def _plain(buffer: Buffer) -> Layout:
    return Layout("int32" if buffer.holds_integers else "float32", tuple(range(len(buffer.axes))))


def _smaller_programs(program: Program) -> Iterator[Program]:
    statements = program.statements

    def with_statement(index: int, *instead: Statement) -> Program:
        return replace(
            program, statements=(*statements[:index], *instead, *statements[index + 1 :])
        )

    stores = [index for index, each in enumerate(statements) if not each.results]
    for index in stores if len(stores) > 1 else []:
        yield with_statement(index).pruned()

    # Replace a statement by loads of new inputs, or by one of its operands.
    values = {value.name: value for each in statements for value in each.results}
    for index, statement in reversed(list(enumerate(statements))):
        if not statement.results or statement.text.split(" = ")[1].startswith("ssm.load"):
            continue
        inputs = [
            Buffer(f"in_{each.name[1:]}", "in", tuple(a for a in program.axes if a in each.axes))
            for each in statement.results
        ]
        loads = [
            Statement(f"{value.name} = ssm.load %{buffer.name}", (value,))
            for value, buffer in zip(statement.results, inputs, strict=True)
        ]
        yield replace(with_statement(index, *loads), buffers=(*program.buffers, *inputs)).pruned()
        result = statement.results[-1]
        for name in dict.fromkeys(NAME.findall(statement.text)):
            operand = values.get(name)
            if operand and operand not in statement.results and operand.axes <= result.axes:
                copy = Statement(f"{result.name} = arith.negf {name} : f32", (result,))
                if copy.text != statement.text:
                    bypassed = with_statement(index, *loads[:-1], copy)
                    yield replace(bypassed, buffers=(*program.buffers, *inputs[:-1])).pruned()


def _draw_layout(generator: random.Random, buffer: Buffer, floats: list[str]) -> Layout:
    order = list(range(len(buffer.axes)))
    if generator.random() < 0.3:
        generator.shuffle(order)
    is_odd = generator.random() < 0.2
    broadcasts = buffer.kind == "in" and order and generator.random() < 0.15
    broadcasts = broadcasts and buffer.name != "slots"  # Rows must not share a slot.
    return Layout(
        generator.choice(["int32", "int64"] if buffer.holds_integers else floats),
        tuple(order),
        margin=generator.choice([1, 3, 8]) if is_odd else 0,
        offset=generator.choice([0, 1, 8]) if is_odd else 0,
        broadcast=(generator.choice(order),) if broadcasts else (),
    )


def _draw_schedule(generator: random.Random, program: Program) -> str | None:
    text = program.render()
    if has_gemms(text) and generator.random() < 0.4:
        roles = [f"{knob}={generator.choice(values)}" for knob, values in ROLE_KNOBS.items()]
        return " ".join(["serial", "roles=1", *roles])
    strategies = ["serial", "chunked"]
    if "ssm.carry" not in text:
        strategies += ["parallel"] + ([] if "ssm.mimo_chunk" in text else ["lookback"])
    words = [generator.choice(strategies)]
    if generator.random() < 0.5:
        knobs = generator.sample(sorted(KNOBS), generator.randint(1, 3))
        words += [f"{knob}={generator.choice(KNOBS[knob])}" for knob in knobs]
    if generator.random() < 0.2 and "ssm.carry" not in text:
        words.append(f"chunk={generator.choice([4, 16, 32, 64])}")
    if generator.random() < 0.1:
        words.append(f"tile.{program.axes[-1]}={generator.choice([2, 8, 64])}")
    return " ".join(words)


def draw(seed: int) -> Case:
    generator = random.Random(seed)
    backward = generator.random() < 0.3
    program = generate(generator, differentiable=backward)
    has_matrix = re.search("mimo_chunk|@l2_normalize_if", program.render())
    is_round = generator.random() < (0.4 if has_matrix else 0.2)
    choices, largest = (ROUND_SIZES, LARGEST_ROUND_VOLUME) if is_round else (SIZES, LARGEST_VOLUME)
    while True:
        sizes = {axis: generator.choice(choices[axis]) for axis in program.axes}
        if math.prod(sizes.values()) <= largest:
            break
    if generator.random() < 0.05:
        sizes[generator.choice([a for a in program.axes if a in ("b", "t", "c", "chunks")])] = 0
    if is_round:
        dtype = generator.choice(["bfloat16", "bfloat16", "float16"])
        layouts = {
            each.name: replace(_plain(each), dtype=dtype)
            for each in program.signature()
            if not each.holds_integers
        }
    else:
        floats = generator.choice(
            [["float32"], ["float32"], ["bfloat16"], ["float32", "float16", "bfloat16"]]
        )
        layouts = {each.name: _draw_layout(generator, each, floats) for each in program.signature()}
    return Case(
        program,
        sizes,
        slack=generator.randrange(PADDED_CHUNK),
        layouts=layouts,
        arch=generator.choice([*ARCHITECTURES, *["sm_90a"] * (12 if is_round else 3)]),
        schedule=_draw_schedule(generator, program) if generator.random() < 0.5 else None,
        backward=backward,
    )
