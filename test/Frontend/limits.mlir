// RUN: ssm-opt %s --ssm-specialize=bindings=pool=i8 | FileCheck %s --check-prefix=I8
// RUN: ssm-opt %s --ssm-specialize=bindings=pool=e4m3,flags=bool | FileCheck %s --check-prefix=E4M3
// RUN: ssm-opt %s --ssm-specialize=bindings=pool=f16 | ssm-opt | FileCheck %s --check-prefix=F16
// RUN: ssm-opt %s --ssm-specialize=bindings=pool=i8 | ssm-opt | FileCheck %s --check-prefix=I8

// I8:     inout %pool[c] : i8
// I8-DAG: arith.constant 1.270000e+02
// I8-DAG: arith.constant 0.000000e+00
// I8-DAG: arith.constant 1.000000e+00

// E4M3:     inout %pool[c] : f8E4M3FN
// E4M3:     in %flags[c] : i1
// E4M3-DAG: arith.constant 4.480000e+02
// E4M3-DAG: arith.constant 1.250000e-01
// E4M3-DAG: arith.constant 0.001953125

// F16-DAG: arith.constant 6.550400e+04
// F16-DAG: arith.constant 9.765625E-4
// F16-DAG: arith.constant 5.96046448E-8

// RUN: not ssm-opt %s --ssm-specialize=bindings=range=i8 2>&1 | FileCheck %s --check-prefix=OUTPUT
// OUTPUT: error: in 'range=i8': expected the type of 'range' to be f32, f16 or bf16

// RUN: sed 's/%%range\[c\]/& like %%pool/' %s | not ssm-opt --ssm-specialize=bindings=pool=e4m3 2>&1 | FileCheck %s --check-prefix=LIKE
// LIKE: error: 'range' cannot be e4m3 as the buffer that it is like is; bind it to f32, f16 or bf16

// RUN: sed 's/limits %%pool/limits %%flags/' %s | not ssm-opt 2>&1 | FileCheck %s --check-prefix=INTEGERS
// INTEGERS: error: 'ssm.limits' op expected a buffer of floats

ssm.kernel @limits(inout %pool[c], in %flags[c] : int, out %range[c], out %relative[c],
                   out %absolute[c]) {
  %largest, %epsilon, %smallest = ssm.limits %pool
  ssm.store %largest, %range
  ssm.store %epsilon, %relative
  ssm.store %smallest, %absolute
}
