// RUN: ssm-opt %s --nvvm-predicate-accesses | FileCheck %s --implicit-check-not=masked

gpu.module @code {
  llvm.func @copy(%from: !llvm.ptr<1>, %to: !llvm.ptr<3>, %mask: vector<4xi1>, %zero: vector<4xi32>) {
    // The fallback is tied to the results.
    // CHECK: "@$4 ld.global.v4.b32 {$0, $1, $2, $3}, [$5];", "=r,=r,=r,=r,b,l,0,1,2,3,~{memory}"
    %v = llvm.intr.masked.load %from, %mask, %zero {alignment = 16 : i32}
        : (!llvm.ptr<1>, vector<4xi1>, vector<4xi32>) -> vector<4xi32>
    // CHECK: "@$4 st.shared.v4.b32 [$5], {$0, $1, $2, $3};", "r,r,r,r,b,r,~{memory}"
    llvm.intr.masked.store %v, %to, %mask {alignment = 16 : i32}
        : vector<4xi32>, vector<4xi1> into !llvm.ptr<3>
    llvm.return
  }
}
