; The rounding mode of fptrunc.round stays set for a later v_fmac_f16.
; GPU: gfx1030
define amdgpu_ps half @main(float %x, half %a, half %b) {
  %rounded = call half @llvm.fptrunc.round.f16.f32(float %x, metadata !"round.upward")
  %result = call half @llvm.fma.f16(half %a, half %b, half %rounded)
  ret half %result
}
