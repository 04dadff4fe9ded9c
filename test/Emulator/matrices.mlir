// RUN: test-emulator %s | FileCheck %s
// RUN: test-emulator %s --seed=7 | FileCheck %s

!global = !llvm.ptr<1>
!shared = !llvm.ptr<3>

gpu.module @kernels {
  llvm.mlir.global external @shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>

  // With M the matrix below, this is [M[0:16] M[16:32]] M[0:16] + 1. Lane l holds
  // row l / 4, and the row 8 below, at columns 2 (l % 4) and the next.
  // CHECK: bf16: 98241 99321 159681 161785 100401 101481 163889 165993 102561 103641 168097 170201 104721 105801 172305 174409
  // CHECK-SAME: 105921 107129 167361 169593 108337 109545 171825 174057 110753 111961 176289 178521 113169 114377 180753 182985
  // CHECK-SAME: 113601 114937 175041 177401 116273 117609 179761 182121 118945 120281 184481 186841 121617 122953 189201 191561
  // CHECK-SAME: 121281 122745 182721 185209 124209 125673 187697 190185 127137 128601 192673 195161 130065 131529 197649 200137
  // CHECK-SAME: 128961 130553 190401 193017 132145 133737 195633 198249 135329 136921 200865 203481 138513 140105 206097 208713
  // CHECK-SAME: 136641 138361 198081 200825 140081 141801 203569 206313 143521 145241 209057 211801 146961 148681 214545 217289
  // CHECK-SAME: 144321 146169 205761 208633 148017 149865 211505 214377 151713 153561 217249 220121 155409 157257 222993 225865
  // CHECK-SAME: 152001 153977 213441 216441 155953 157929 219441 222441 159905 161881 225441 228441 163857 165833 231441 234441
  // CHECK-NEXT: 24 shared accesses, 0 extra wavefronts
  llvm.func @bf16(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 256, out = 128}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %c2 = llvm.mlir.constant(2 : i32) : i32
    %c3 = llvm.mlir.constant(3 : i32) : i32
    %c31 = llvm.mlir.constant(31 : i32) : i32
    // Element `tid` of a matrix with rows of 8 is `tid`.
    %number = llvm.sitofp %tid : i32 to bf16
    %element = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, bf16
    llvm.store %number, %element : bf16, !shared
    nvvm.barrier0
    %lane = llvm.and %tid, %c31 : i32
    %row = llvm.getelementptr %shared[%lane] : (!shared, i32) -> !shared, vector<4xi32>
    %a = nvvm.ldmatrix %row {num = 4 : i32, layout = #nvvm.mma_layout<row>,
        shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}
        : (!shared) -> !llvm.struct<(i32, i32, i32, i32)>
    %a0 = llvm.extractvalue %a[0] : !llvm.struct<(i32, i32, i32, i32)>
    %a1 = llvm.extractvalue %a[1] : !llvm.struct<(i32, i32, i32, i32)>
    %a2 = llvm.extractvalue %a[2] : !llvm.struct<(i32, i32, i32, i32)>
    %a3 = llvm.extractvalue %a[3] : !llvm.struct<(i32, i32, i32, i32)>
    %b = nvvm.ldmatrix %row {num = 2 : i32, layout = #nvvm.mma_layout<col>,
        shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}
        : (!shared) -> !llvm.struct<(i32, i32)>
    %b0 = llvm.extractvalue %b[0] : !llvm.struct<(i32, i32)>
    %b1 = llvm.extractvalue %b[1] : !llvm.struct<(i32, i32)>
    %one = llvm.mlir.constant(1.0 : f32) : f32
    %d = nvvm.mma.sync A[%a0, %a1, %a2, %a3] B[%b0, %b1] C[%one, %one, %one, %one]
        {layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>,
         multiplicandAPtxType = #nvvm.mma_type<bf16>, multiplicandBPtxType = #nvvm.mma_type<bf16>,
         shape = #nvvm.shape<m = 16, n = 8, k = 16>}
        : (i32, i32, f32) -> !llvm.struct<(f32, f32, f32, f32)>
    %d0 = llvm.extractvalue %d[0] : !llvm.struct<(f32, f32, f32, f32)>
    %d1 = llvm.extractvalue %d[1] : !llvm.struct<(f32, f32, f32, f32)>
    %d2 = llvm.extractvalue %d[2] : !llvm.struct<(f32, f32, f32, f32)>
    %d3 = llvm.extractvalue %d[3] : !llvm.struct<(f32, f32, f32, f32)>
    %none = llvm.mlir.poison : vector<4xf32>
    %v0 = llvm.insertelement %d0, %none[%c0 : i32] : vector<4xf32>
    %v1 = llvm.insertelement %d1, %v0[%c1 : i32] : vector<4xf32>
    %v2 = llvm.insertelement %d2, %v1[%c2 : i32] : vector<4xf32>
    %v3 = llvm.insertelement %d3, %v2[%c3 : i32] : vector<4xf32>
    %ints = llvm.fptosi %v3 : vector<4xf32> to vector<4xi32>
    %to = llvm.getelementptr %out[%lane] : (!global, i32) -> !global, vector<4xi32>
    llvm.store %ints, %to : vector<4xi32>, !global
    llvm.return
  }

  // CHECK: f16: 98241 99321 159681 161785 100401 101481 163889 165993 102561 103641 168097 170201 104721 105801 172305 174409
  // CHECK-SAME: 105921 107129 167361 169593 108337 109545 171825 174057 110753 111961 176289 178521 113169 114377 180753 182985
  llvm.func @f16(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 256, out = 128}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %c2 = llvm.mlir.constant(2 : i32) : i32
    %c3 = llvm.mlir.constant(3 : i32) : i32
    %c31 = llvm.mlir.constant(31 : i32) : i32
    // Element `tid` of a matrix with rows of 8 is `tid`.
    %number = llvm.sitofp %tid : i32 to f16
    %element = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, f16
    llvm.store %number, %element : f16, !shared
    nvvm.barrier0
    %lane = llvm.and %tid, %c31 : i32
    %row = llvm.getelementptr %shared[%lane] : (!shared, i32) -> !shared, vector<4xi32>
    %a = nvvm.ldmatrix %row {num = 4 : i32, layout = #nvvm.mma_layout<row>,
        shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}
        : (!shared) -> !llvm.struct<(i32, i32, i32, i32)>
    %a0 = llvm.extractvalue %a[0] : !llvm.struct<(i32, i32, i32, i32)>
    %a1 = llvm.extractvalue %a[1] : !llvm.struct<(i32, i32, i32, i32)>
    %a2 = llvm.extractvalue %a[2] : !llvm.struct<(i32, i32, i32, i32)>
    %a3 = llvm.extractvalue %a[3] : !llvm.struct<(i32, i32, i32, i32)>
    %b = nvvm.ldmatrix %row {num = 2 : i32, layout = #nvvm.mma_layout<col>,
        shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}
        : (!shared) -> !llvm.struct<(i32, i32)>
    %b0 = llvm.extractvalue %b[0] : !llvm.struct<(i32, i32)>
    %b1 = llvm.extractvalue %b[1] : !llvm.struct<(i32, i32)>
    %ha0 = llvm.bitcast %a0 : i32 to vector<2xf16>
    %ha1 = llvm.bitcast %a1 : i32 to vector<2xf16>
    %ha2 = llvm.bitcast %a2 : i32 to vector<2xf16>
    %ha3 = llvm.bitcast %a3 : i32 to vector<2xf16>
    %hb0 = llvm.bitcast %b0 : i32 to vector<2xf16>
    %hb1 = llvm.bitcast %b1 : i32 to vector<2xf16>
    %one = llvm.mlir.constant(1.0 : f32) : f32
    %d = nvvm.mma.sync A[%ha0, %ha1, %ha2, %ha3] B[%hb0, %hb1] C[%one, %one, %one, %one]
        {layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>,
         multiplicandAPtxType = #nvvm.mma_type<f16>, multiplicandBPtxType = #nvvm.mma_type<f16>,
         shape = #nvvm.shape<m = 16, n = 8, k = 16>}
        : (vector<2xf16>, vector<2xf16>, f32) -> !llvm.struct<(f32, f32, f32, f32)>
    %d0 = llvm.extractvalue %d[0] : !llvm.struct<(f32, f32, f32, f32)>
    %d1 = llvm.extractvalue %d[1] : !llvm.struct<(f32, f32, f32, f32)>
    %d2 = llvm.extractvalue %d[2] : !llvm.struct<(f32, f32, f32, f32)>
    %d3 = llvm.extractvalue %d[3] : !llvm.struct<(f32, f32, f32, f32)>
    %none = llvm.mlir.poison : vector<4xf32>
    %v0 = llvm.insertelement %d0, %none[%c0 : i32] : vector<4xf32>
    %v1 = llvm.insertelement %d1, %v0[%c1 : i32] : vector<4xf32>
    %v2 = llvm.insertelement %d2, %v1[%c2 : i32] : vector<4xf32>
    %v3 = llvm.insertelement %d3, %v2[%c3 : i32] : vector<4xf32>
    %ints = llvm.fptosi %v3 : vector<4xf32> to vector<4xi32>
    %to = llvm.getelementptr %out[%lane] : (!global, i32) -> !global, vector<4xi32>
    llvm.store %ints, %to : vector<4xi32>, !global
    llvm.return
  }

  // The low bits of %a1 and %b1 are ignored, so they are 1024 and 1.
  // CHECK: tf32: 15 39 6151 22535 63 87 38919 55303 111 135 71687 88071 159 183 104455 120839
  // CHECK-SAME: 39 127 6167 22551 215 303 38935 55319 391 479 71703 88087 567 655 104471 120855
  llvm.func @tf32(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {out = 128}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %c2 = llvm.mlir.constant(2 : i32) : i32
    %c3 = llvm.mlir.constant(3 : i32) : i32
    %c31 = llvm.mlir.constant(31 : i32) : i32
    %lane = llvm.and %tid, %c31 : i32
    %number = llvm.sitofp %lane : i32 to f32
    %a0 = nvvm.convert.float.to.tf32 %number {rnd = #nvvm.fp_rnd_mode<rna>}
    %a1 = llvm.mlir.constant(0x44801fff : i32) : i32
    %a2 = llvm.mlir.constant(0 : i32) : i32
    %a3 = llvm.bitcast %number : f32 to i32
    %b0 = llvm.bitcast %number : f32 to i32
    %b1 = llvm.mlir.constant(0x3f801fff : i32) : i32
    %one = llvm.mlir.constant(1.0 : f32) : f32
    %d = nvvm.mma.sync A[%a0, %a1, %a2, %a3] B[%b0, %b1] C[%one, %one, %one, %one]
        {layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>,
         multiplicandAPtxType = #nvvm.mma_type<tf32>, multiplicandBPtxType = #nvvm.mma_type<tf32>,
         shape = #nvvm.shape<m = 16, n = 8, k = 8>}
        : (i32, i32, f32) -> !llvm.struct<(f32, f32, f32, f32)>
    %d0 = llvm.extractvalue %d[0] : !llvm.struct<(f32, f32, f32, f32)>
    %d1 = llvm.extractvalue %d[1] : !llvm.struct<(f32, f32, f32, f32)>
    %d2 = llvm.extractvalue %d[2] : !llvm.struct<(f32, f32, f32, f32)>
    %d3 = llvm.extractvalue %d[3] : !llvm.struct<(f32, f32, f32, f32)>
    %none = llvm.mlir.poison : vector<4xf32>
    %v0 = llvm.insertelement %d0, %none[%c0 : i32] : vector<4xf32>
    %v1 = llvm.insertelement %d1, %v0[%c1 : i32] : vector<4xf32>
    %v2 = llvm.insertelement %d2, %v1[%c2 : i32] : vector<4xf32>
    %v3 = llvm.insertelement %d3, %v2[%c3 : i32] : vector<4xf32>
    %ints = llvm.fptosi %v3 : vector<4xf32> to vector<4xi32>
    %to = llvm.getelementptr %out[%lane] : (!global, i32) -> !global, vector<4xi32>
    llvm.store %ints, %to : vector<4xi32>, !global
    llvm.return
  }

  // CHECK: store_transposed: 0 4 8 12 16 20 24 28 0 0 0 0 0 0 0 0 1 5 9 13 17 21 25 29 0 0 0 0 0 0 0 0
  llvm.func @store_transposed(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %row = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, vector<4xi32>
    nvvm.stmatrix %row, %tid {layout = #nvvm.mma_layout<col>,
        shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}
        : !shared, i32
    nvvm.barrier0
    %element = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i16
    %half = llvm.load %element : !shared -> i16
    %value = llvm.zext %half : i16 to i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // Rows 128 bytes apart share their banks: 8 wavefronts for each of 4 tiles.
  // CHECK: unswizzled:
  // CHECK-NEXT: 1 shared accesses, 28 extra wavefronts
  llvm.func @unswizzled(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {shared = 4096}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %row = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, vector<32xi32>
    %a = nvvm.ldmatrix %row {num = 4 : i32, layout = #nvvm.mma_layout<row>,
        shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}
        : (!shared) -> !llvm.struct<(i32, i32, i32, i32)>
    llvm.return
  }
}
