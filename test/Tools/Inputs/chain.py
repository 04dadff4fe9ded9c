"""Prints a kernel that squares its input as many times as the argument says."""

import sys

count = int(sys.argv[1])
print("ssm.kernel @chain(in %x[t], out %y[t]) {\n%0 = ssm.load %x")
for i in range(count):
    print(f"%{i + 1} = arith.mulf %{i}, %{i} : f32")
print(f"ssm.store %{count}, %y\n}}")
