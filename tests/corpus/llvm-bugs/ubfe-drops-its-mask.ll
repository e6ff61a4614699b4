; ubfe at offset 0 of a value with many sign bits loses its mask, as if it were sbfe.
; GPU: gfx1100
define amdgpu_ps float @main(i32 %x) {
  %sign = ashr i32 %x, 28
  %field = call i32 @llvm.amdgcn.ubfe.i32(i32 %sign, i32 0, i32 8)
  %result = bitcast i32 %field to float
  ret float %result
}
