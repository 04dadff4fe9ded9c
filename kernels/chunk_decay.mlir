// Sums of log decays within each chunk, clipped to at most 0.
//
//   cs_i      = sum of adt_k over k <= i
//   cs_rev_i  = sum of adt_k over k > i
//   segsum_ij = sum of adt_k over j < k <= i
//
// Each is summed directly: a difference of prefix sums would cancel.

ssm.kernel @chunk_decay(
    in %adt[b, h, t],
    out %cs[b, h, t] : f32, out %cs_rev[b, h, t] : f32,
    out %segsum[b, h, chunks, i, j] : f32,
    option %chunk : i64 = 16) {
  %one = arith.constant 1 : i64
  %positive = arith.cmpi sge, %chunk, %one : i64
  ssm.require %positive, "chunk must be at least 1"
  ssm.axis i = %chunk max 256
  ssm.axis j = %chunk
  ssm.factor t = chunks x i padded

  %zero = arith.constant 0.0 : f32
  %step = ssm.load %adt

  %prefix:2 = ssm.scan along i (%step) identity(0.0 : f32) {
  ^bb0(%earlier: f32, %later: f32):
    %both = arith.addf %earlier, %later : f32
    ssm.yield %both : f32
  }
  %clipped_prefix = arith.minimumf %prefix#0, %zero : f32
  ssm.store %clipped_prefix, %cs

  %suffix:2 = ssm.scan along i reverse exclusive (%step) identity(0.0 : f32) {
  ^bb0(%earlier: f32, %later: f32):
    %both = arith.addf %earlier, %later : f32
    ssm.yield %both : f32
  }
  %clipped_suffix = arith.minimumf %suffix#0, %zero : f32
  ssm.store %clipped_suffix, %cs_rev

  %row = ssm.index i
  %column = ssm.index j
  %below = arith.cmpi sgt, %row, %column : i64
  %term = arith.select %below, %step, %zero : f32
  %segment:2 = ssm.scan along i (%term) identity(0.0 : f32) {
  ^bb0(%earlier: f32, %later: f32):
    %both = arith.addf %earlier, %later : f32
    ssm.yield %both : f32
  }
  %clipped_segment = arith.minimumf %segment#0, %zero : f32
  ssm.store %clipped_segment, %segsum
}
