"""Random steps of a matrix state, in any order of arithmetic, for the compiler to raise."""

import random
from dataclasses import dataclass, field


@dataclass
class StepWriter:
    """Writes a body for `forms.MATRIX_CARRY`. Its keys have length 1, so the state stays small."""

    random: random.Random
    lines: list[str] = field(default_factory=list)
    versions: list[str] = field(default_factory=lambda: ["$S"])
    """The state before the step, and after each of its updates."""

    def body(self) -> str:
        updates = [self.decay, self.add_product, self.correct, self.skip]
        chosen = self.random.choices(updates, [3, 2, 3, 1], k=self.random.randint(1, 3))
        for update in self.random.sample([*chosen, self.add_product], len(chosen) + 1):
            self.versions.append(update(self.versions[-1]))
        reads = [self.read(self.random.choice([*self.versions, self.versions[-1]]), "$qi")]
        reads.append(self.read(self.random.choice(self.versions), self.key()))
        total = reads[0] if self.random.random() < 0.6 else self.op("arith.subf", *reads)
        self.lines += [
            f"$o = arith.negf {total} : f32",
            f"$z = arith.negf {self.versions[-1]} : f32",
        ]
        return "\n".join(f"  {line}" for line in [*self.lines, "$next = arith.negf $z : f32"])

    def emit(self, expression: str) -> str:
        self.lines.append(f"$s{len(self.lines)} = {expression}")
        return f"$s{len(self.lines) - 1}"

    def op(self, name: str, *operands: str) -> str:
        return self.emit(f"{name} {', '.join(operands)} : f32")

    def product(self, *factors: str) -> str:
        result, *rest = self.random.sample(factors, len(factors))
        for factor in rest:
            result = self.op("arith.mulf", *self.random.sample([result, factor], 2))
        return result

    def key(self) -> str:
        return self.random.choice(["$ki", "$ki", self.op("math.absf", "$ki")])

    def read(self, state: str, query: str) -> str:
        return self.emit(f"ssm.reduce add {self.product(state, query)} over [n]")

    def decay(self, state: str) -> str:
        over_values = self.op("arith.negf", self.op("math.tanh", self.product("$vi", "$vi")))
        logarithm = self.random.choice(["$gi", "$gi", "$gi", over_values])
        if self.random.random() < 0.2:
            return self.op(
                "arith.divf", state, self.op("math.exp", self.op("arith.negf", logarithm))
            )
        return self.product(
            state, self.op(self.random.choice(["math.exp", "math.exp2"]), logarithm)
        )

    def add_product(self, state: str) -> str:
        weight = ["$bi"] * self.random.randint(0, 1)
        if self.random.random() < 0.5:
            return self.op("math.fma", self.product(self.key(), *weight), "$vi", state)
        return self.op("arith.subf", state, self.product(self.key(), "$vi", *weight))

    def correct(self, state: str) -> str:
        key = self.key()
        known = self.read(self.random.choice([state, state, self.versions[0]]), key)
        if self.random.random() < 0.5:
            return self.op("arith.subf", state, self.product(key, "$bi", known))
        return self.op(
            "arith.addf", self.product(key, "$bi", self.op("arith.subf", "$vi", known)), state
        )

    def skip(self, state: str) -> str:
        # No rounding may move a step across the condition.
        phase = self.emit(f"arith.remsi $start, {self.emit('arith.constant 3 : i64')} : i64")
        is_kept = self.emit(f"arith.cmpi ne, {phase}, {self.emit('arith.constant 1 : i64')} : i64")
        return self.op("arith.select", is_kept, state, self.random.choice(self.versions))
