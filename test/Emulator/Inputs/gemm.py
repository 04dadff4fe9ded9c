"""Runs a warp-specialised GEMM in per-thread code, and compares it exactly with a plain one.

One warp copies tiles of A and B into a ring of two slots. A warpgroup multiplies them, and stores C
through shared memory. No size is a whole number of tiles. With `--device gpu`, the same cases hold
the emulator's reading of descriptors and swizzles against the hardware's.
"""

import argparse
import json
import random
import re
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TILE = 64
SLOT, B_START, OUT_START, BARRIERS = 40960, 8192, 81920, 147456
PROXY_FENCE = (
    "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}"
)


@dataclass
class Operand:
    """`K128` is K-major with a 128-byte swizzle, `MN0` is MN-major with none, `R` is registers."""

    name: str
    form: str
    rows: int

    @property
    def transposed(self):
        return self.form.startswith("MN")

    @property
    def swizzle(self):
        return int(self.form.lstrip("KMNR") or 0)

    @property
    def width(self):
        return self.swizzle or 16

    @property
    def height(self):
        return TILE if self.transposed else self.rows

    def axes(self, own):
        return ["k", own] if self.transposed else [own, "k"]

    def descriptor(self, step):
        """All but the tile's address."""
        box, group = self.height * self.width, 8 * self.width
        if self.transposed:
            start = 16 * self.width * step
        else:
            start = 32 * step // self.width * box + 32 * step % self.width
        leading, stride = (group, box) if self.transposed and not self.swizzle else (box, group)
        mode = {0: 0, 128: 1, 64: 2, 32: 3}[self.swizzle]
        return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | mode << 62


class Code:
    """Lines of MLIR. One that ends in `// tag` can be dropped by that tag."""

    def __init__(self):
        self.lines = []

    def __call__(self, *lines):
        self.lines += lines

    def value(self, text):
        self(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def values(self, count, text):
        name = f"%v{len(self.lines)}"
        self(f"{name}:{count} = {text}")
        return [f"{name}#{i}" for i in range(count)]

    def number(self, value, type="i32"):
        if isinstance(value, str):
            return value
        return self.value(f"llvm.mlir.constant({value} : {type}) : {type}")

    def op(self, name, a, b, type="i32"):
        return self.value(f"llvm.{name} {self.number(a, type)}, {self.number(b, type)} : {type}")

    def sum(self, *terms):
        """A term is a value, or a value and its factor."""
        total = 0
        for term in terms:
            total = self.op("add", total, self.op("mul", *term) if type(term) is tuple else term)
        return total

    def shared(self, *terms):
        return self.value(f"llvm.getelementptr %base[{self.sum(*terms)}] : (!s, i32) -> !s, i8")

    def skip_unless(self, condition, label):
        self(f"llvm.cond_br {condition}, ^before_{label}, ^{label}", f"^before_{label}:")

    def label(self, label):
        self(f"llvm.br ^{label}", f"^{label}:")

    def wait(self, barrier, parity, tag):
        self(f"nvvm.mbarrier.try_wait.parity {barrier}, {parity}, %zero : !s, i32, i32 // {tag}")


def typed(values):
    return ", ".join(values) + " : " + ", ".join(["f32"] * len(values))


def write_producer(c, a, b):
    c("nvvm.setmaxregister decrease 40")
    elected = c.value("nvvm.elect.sync -> i1")
    first = c.op("and", elected, c.op('icmp "eq"', "%warp", 4), "i1")
    c(f"llvm.cond_br {first}, ^fill(%zero : i32), ^exit", "^fill(%i: i32):")
    slot, lap = c.op("and", "%i", 1), c.op("and", c.op("lshr", "%i", 1), 1)
    full = c.shared(BARRIERS, (slot, 8))
    c.wait(c.shared(BARRIERS + 16, (slot, 8)), c.op("xor", lap, 1), "wait-empty")
    expected = c.number(2 * TILE * (a.rows + b.rows))
    c(f"nvvm.mbarrier.arrive.expect_tx {full}, {expected} : !s, i32 // expect")
    for operand, start, row in (a, 0, "%row"), (b, B_START, "%zero"):
        box = operand.height * operand.width
        place = [row, c.op("mul", "%i", TILE)][:: 1 if operand.transposed else -1]
        for j in range(2 * TILE * operand.rows // box):
            to, x = c.shared((slot, SLOT), start + j * box), c.sum(place[0], j * operand.width // 2)
            c(
                f"nvvm.cp.async.bulk.tensor.shared.cluster.global {to}, %{operand.name}, {full}, "
                f"box[{x}, {place[1]}] {{isCTAOnly = true}} : !s, !llvm.ptr // load-{operand.name}"
            )
    following = c.op("add", "%i", 1)
    more = c.op('icmp "slt"', following, "%trips")
    c(f"llvm.cond_br {more}, ^fill({following} : i32), ^exit")


def write_products(c, a, b, element, slot, sums):
    def describe(operand, start, step):
        address = c.value(f"llvm.ptrtoint {c.shared((slot, SLOT), start)} : !s to i64")
        return c.op("add", c.op("lshr", address, 4, "i64"), operand.descriptor(step), "i64")

    if a.form == "R":
        places = [
            ((slot, SLOT), ("%own", 16), ("%pair", 4), i // 2 * 1024 + i % 2 * 128)
            for i in range(16)
        ]
        words = [c.value(f"llvm.load {c.shared(*place)} : !s -> i32") for place in places]
        c(PROXY_FENCE + " // read-fence")
        words = c.values(16, f"ptx.wgmma_fence ({typed(words).replace('f32', 'i32')})")
    else:
        c("ptx.wgmma_fence // fence")
    for step in range(4):
        if a.form == "R":
            left = f"a({typed(words[4 * step : 4 * step + 4]).replace('f32', 'i32')})"
        else:
            left = f"a({describe(a, 0, step)} : i64)" + " transpose_a" * a.transposed
        right = f"b({describe(b, B_START, step)})" + " transpose_b" * b.transposed
        added = f"acc({', '.join(sums)})" if sums else ""
        sums = c.values(b.rows // 2, f"ptx.wgmma {element} n {b.rows} {left} {right} {added}")
    c("nvvm.wgmma.commit.group.sync.aligned // commit")
    return sums


def write_consumer(c, a, b, element, is_single):
    count = b.rows // 2
    zero = c.value("llvm.mlir.constant(0.0 : f32) : f32")
    start = typed([zero] * count)
    if not is_single:
        start = typed(c.values(count, f"ptx.wgmma_fence ({start})"))
    sums = [f"%sum{i}" for i in range(count)]
    c(f"llvm.br ^multiply(%zero, {start.replace(':', ': i32,')})")
    c(f"^multiply(%j: i32, {', '.join(name + ': f32' for name in sums)}):")
    slot = c.op("and", "%j", 1)
    c.wait(c.shared(BARRIERS, (slot, 8)), c.op("and", c.op("lshr", "%j", 1), 1), "wait-full")
    sums = write_products(c, a, b, element, slot, [] if is_single else sums)

    # The last step's products stay in flight, unless they hold registers of A.
    if a.form == "R":
        sums = c.values(count, f"ptx.wgmma_wait 0 ({typed(sums)})")
    else:
        c("ptx.wgmma_wait 1 // wait-previous")
    is_first_lane = c.op('icmp "eq"', c.op("and", "%thread", 31), 0)
    c.skip_unless(c.op("and", is_first_lane, c.op('icmp "sgt"', "%j", 0), "i1"), "released")
    c(f"nvvm.mbarrier.arrive {c.shared(BARRIERS + 16, (c.op('xor', slot, 1), 8))} : !s // release")
    c.label("released")
    following = c.op("add", "%j", 1)
    more = c.op('icmp "slt"', following, "%trips")
    c(f"llvm.cond_br {more}, ^multiply({following}, {typed(sums).replace(':', ': i32,')}), ^store")

    c("^store:")
    for i, value in enumerate(c.values(count, f"ptx.wgmma_wait 0 ({typed(sums)})")):
        plain = c.sum(("%own", 32), ("%pair", 8), i // 4 * 2048 + i // 2 % 2 * 256 + i % 2 * 4)
        swizzled = c.op("xor", plain, c.op("and", c.op("lshr", plain, 3), 16))
        c(f"llvm.store {value}, {c.shared(OUT_START, swizzled)} : f32, !s")
    c(PROXY_FENCE + " // proxy-fence")
    meeting = f"id = {c.number(1)} number_of_threads = {c.number(128)}"
    is_first_warp = c.op('icmp "eq"', "%warp", 0)
    c(f"llvm.cond_br {is_first_warp}, ^collect, ^leave")
    c("^leave:", f"nvvm.barrier.arrive {meeting} // meet", "llvm.br ^exit")
    c("^collect:", f"nvvm.barrier {meeting} // meet")
    c.skip_unless(c.value("nvvm.elect.sync -> i1"), "exit")
    for j in range(b.rows // 8):
        box = f"{c.shared(OUT_START + j * 2048)}, box[{c.number(8 * j)}, %row]"
        c(f"nvvm.cp.async.bulk.tensor.global.shared.cta %c, {box} : !llvm.ptr, !s")
    c("nvvm.cp.async.bulk.commit.group", "nvvm.cp.async.bulk.wait_group 0 {read} // wait-store")


def write_plan(c, a, b, element):
    buffers = [
        ("a", "in", element, a.axes("m"), [a.width // 2, a.height], a.swizzle),
        ("b", "in", element, b.axes("n"), [b.width // 2, b.height], b.swizzle),
        ("c", "out", "f32", ["m", "n"], [8, TILE], 32),
    ]
    signature = ", ".join(
        f'#ssm.argument<name = "{name}", kind = {kind}, storage = {storage}, '
        f'contiguous = "{axes[1]}">'
        for name, kind, storage, axes, *_ in buffers
    )
    types = ", ".join(f"!ssm.buffer<f32, [{', '.join(buffer[3])}]>" for buffer in buffers)
    attributes = f'signature = [{signature}], types = [{types}], schedule = "ring"'
    c(f"plan.func @gemm attributes {{{attributes}}} {{")
    c(*(f'%{axis} = plan.extent "{axis}"' for axis in "mnk"))
    for name, _, storage, axes, box, swizzle in buffers:
        size = 4 if storage == "f32" else 2
        stride, factor = (
            c.value(f'plan.stride "{name}", 0'),
            c.value(f"arith.constant {size} : i64"),
        )
        address, row = (
            c.value(f'plan.address "{name}"'),
            c.value(f"arith.muli {stride}, {factor} : i64"),
        )
        c(
            f"%{name} = plan.tensor_map {address} extents [%{axes[1]}, %{axes[0]}] strides [{row}] "
            f"element {size} box {box} swizzle {swizzle}"
        )
    c(
        f"%tile = arith.constant {TILE} : i64",
        "%blocks = arith.ceildivsi %m, %tile : i64",
        "%trips = arith.ceildivsi %k, %tile : i64",
        f"plan.launch @kernels::@gemm blocks %blocks threads 256 shared {BARRIERS + 32}",
        f"(%a, %b, %trips, %c : {'!plan.tensor_map, ' * 2}i64, !plan.tensor_map)",
        "}",
    )


def write_module(a, b, element, is_single):
    c = Code()
    c("!s = !llvm.ptr<3>")
    write_plan(c, a, b, element)
    map = "!llvm.ptr {llvm.byval = !llvm.array<128 x i8>, llvm.align = 64, nvvm.grid_constant}"
    c(
        "gpu.module @kernels {",
        "llvm.mlir.global external @shared() {addr_space = 3 : i32, alignment = 1024}",
        ": !llvm.array<0 x i8>",
        f"llvm.func @gemm(%a: {map}, %b: {map}, %wide: i64, %c: {map}) attributes",
        "{nvvm.kernel, nvvm.reqntid = array<i32: 256>, nvvm.minctasm = 1 : i32} {",
        "%base = llvm.mlir.addressof @shared : !s",
        "%zero = llvm.mlir.constant(0 : i32) : i32",
        "%trips = llvm.trunc %wide : i64 to i32",
        "%thread = nvvm.read.ptx.sreg.tid.x : i32",
        "%block = nvvm.read.ptx.sreg.ctaid.x : i32",
    )
    c(f"%warp = llvm.lshr %thread, {c.number(5)} : i32")
    c(f"%row = llvm.mul %block, {c.number(TILE)} : i32")
    c(f"%pair = llvm.and %thread, {c.number(3)} : i32")
    quad = c.op("and", c.op("lshr", "%thread", 2), 7)
    c(f"%own = llvm.add {c.op('mul', '%warp', 16)}, {quad} : i32")
    c.skip_unless(c.op('icmp "eq"', "%thread", 0), "ready")
    c("nvvm.prefetch tensormap, %a : !llvm.ptr")
    for i, arrivals in enumerate([1, 1, 4, 4]):
        barrier = c.shared(BARRIERS + 8 * i)
        c(f"nvvm.mbarrier.init {barrier}, {c.number(arrivals)} : !s, i32 // init")
    c(PROXY_FENCE)
    c.label("ready")
    c("nvvm.barrier0 // publish")
    is_consumer = c.op('icmp "slt"', "%warp", 4)
    c(f"llvm.cond_br {is_consumer}, ^consumer, ^producer", "^producer:")
    write_producer(c, a, b)
    c("^consumer:")
    write_consumer(c, a, b, element, is_single)
    c.label("exit")
    c("llvm.return", "}", "}")
    return "\n".join(c.lines)


def write_tensors(path, tensors, element):
    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        if element == "f16":
            raw = struct.pack(f"{len(values)}e", *values)
        else:
            raw = b"".join(struct.pack("f", value)[2:] for value in values)
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": element.upper(), "shape": shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def run_case(case, flags):
    form_a, form_b, columns, element = case.split(",")
    a, b = Operand("a", form_a, TILE), Operand("b", form_b, int(columns))
    m, n, k = flags.m, b.rows, flags.k
    text = write_module(a, b, element, k <= TILE)
    text = re.sub(f".* // {flags.drop}\n", "", text) if flags.drop else text
    text = text.replace(*flags.replace) if flags.replace else text
    if flags.print:
        return text

    generator = random.Random(0)
    rows = {
        name: [[generator.randint(-8, 8) for _ in range(k)] for _ in range(count)]
        for name, count in (("a", m), ("b", n))
    }
    tensors = {}
    for operand, count in (a, m), (b, n):
        stored = zip(*rows[operand.name], strict=True) if operand.transposed else rows[operand.name]
        shape = [k, count] if operand.transposed else [count, k]
        tensors[operand.name] = shape, [value for row in stored for value in row]
    with tempfile.TemporaryDirectory() as folder:
        kernel, inputs, outputs = (Path(folder, name) for name in ["gemm.mlir", "in", "out"])
        kernel.write_text(text)
        write_tensors(inputs, tensors, element)
        command = ["ssm-run", kernel, inputs, "-o", outputs, "--device", flags.device]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        if result.returncode:
            return f"{case}: {result.stderr}"
        actual = struct.unpack(f"{m * n}f", outputs.read_bytes()[-4 * m * n :]) if m else []
    expected = [sum(map(int.__mul__, x, y)) for x in rows["a"] for y in rows["b"]]
    wrong = sum(x != y for x, y in zip(actual, expected, strict=True))
    return f"{case}: {wrong} of {m * n} wrong"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", metavar="A,B,N,TYPE", help="such as K128,MN64,128,bf16")
    parser.add_argument("--device", default="emulator")
    parser.add_argument("-m", type=int, default=72)
    parser.add_argument("-k", type=int, default=200)
    parser.add_argument("--drop", metavar="TAG", help="leave out the lines with this tag")
    parser.add_argument("--replace", nargs=2, metavar=("OLD", "NEW"), help="edit the code")
    parser.add_argument("--print", action="store_true", help="print the code, and do not run it")
    flags = parser.parse_args()
    with ThreadPoolExecutor() as pool:
        for line in pool.map(lambda case: run_case(case, flags), flags.cases):
            sys.stdout.write(line + "\n")


if __name__ == "__main__":
    main()
