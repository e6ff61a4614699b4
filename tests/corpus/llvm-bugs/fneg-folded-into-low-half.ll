; An f32 fneg flips bit 31, but the neg modifier negates the low half.
; GPU: gfx1100
define amdgpu_ps float @main(float %p, float %i) {
  %negated = fneg float %p
  %result = call float @llvm.amdgcn.interp.inreg.p10.f16(float %negated, float %i, float %p, i1 false)
  ret float %result
}
