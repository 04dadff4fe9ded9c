"""The texts from which programs.py builds its statements."""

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

# Matrix states. Keys have length 1, and gates stay in their range, so that none grows.
MATRIX_OPERANDS = """\
$true = arith.constant true
$key = ssm.call @l2_normalize_if[n]($true, $k) : (i1, f32) -> f32
$beta = ssm.call @sigmoid_if[]($true, $gain) : (i1, f32) -> f32
$bounded = math.tanh $decay : f32
$square = arith.mulf $bounded, $bounded : f32
$rate = arith.constant {rate} : f32
$log = arith.mulf $square, $rate : f32
"""
MATRIX_CARRY = """\
$out, $last = ssm.carry along {along} chunk {chunk} as {inner} at $start
    inputs($qi = $q : f32, $ki = $key : f32, $vi = $v : f32, $bi = $beta : f32, $gi = $log : f32)
    states($S = $init : f32) {{
{body}
  ssm.yield $o, $next : f32, f32
}}"""
# The prelude's chunk algorithms: the longest chunk, whether keys have their own decays, the body.
CHUNK_ALGORITHMS = [
    (
        "max 64",
        False,
        """\
  $o, $next = ssm.call @delta_chunk[{inner}, n]($qi, $ki, $vi, $bi, $gi, $S)
      : (f32, f32, f32, f32, f32, f32) -> (f32, f32) like %{like} wide""",
    ),
    (
        "max 16",
        True,
        """\
  $o, $next = ssm.call @keyed_delta_chunk[{inner}, n]($qi, $ki, $vi, $bi, $gi, $S)
      : (f32, f32, f32, f32, f32, f32) -> (f32, f32) like %{like} wide""",
    ),
    (
        "max 16",
        True,
        """\
  ssm.axis {inner}_twin like {inner}
  $o, $next = ssm.call @attention_chunk[{inner}, {inner}_twin, n]($qi, $ki, $vi, $gi, $S)
      : (f32, f32, f32, f32, f32) -> (f32, f32) like %{like}""",
    ),
    (
        "max 16",
        True,
        """\
  $read = arith.negf $ki : f32
  $write = arith.mulf $ki, $bi : f32
  $o, $next = ssm.call @low_rank_chunk[{inner}, n]($qi, $ki, $vi, $gi, $read, $write, $S)
      : (f32, f32, f32, f32, f32, f32, f32) -> (f32, f32) like %{like} wide""",
    ),
]
# One step at a time, as the compiler raises them to chunk algorithms.
DELTA_STEP = """\
  $a = math.exp $gi : f32
  $kept = arith.mulf $a, $S : f32
  $products = arith.mulf $kept, $ki : f32
  $known = ssm.reduce add $products over [n]
  $error = arith.subf $vi, $known : f32
  $written = arith.mulf $error, $bi : f32
  $next = math.fma $written, $ki, $kept : f32
  $terms = arith.mulf $next, $qi : f32
  $o = ssm.reduce add $terms over [n]"""
ATTENTION_RECURRENCE = """\
$a = math.exp $log : f32
$outer = arith.mulf $key, $v : f32
$states, $last = ssm.recurrence along {along} ($a, $outer) init($init)
$terms = arith.mulf $states, $q : f32
$out = ssm.reduce add $terms over [n]"""

WINDOW = """\
$now = ssm.index {axis}
$tap = ssm.index {taps}
$offset = arith.constant {offset} : i64
$moved = arith.{sign} $now, $tap : i64
$at = arith.addi $moved, $offset : i64
$seen = {read}
$terms = arith.mulf $seen, $weight : f32
$out = ssm.reduce add $terms over [{taps}]"""
POOL = """\
$own = ssm.load %slots
$old = ssm.load %state[slot = $own]
$new = arith.addf $old, $x : f32
ssm.store $new, %state[slot = $own]"""
