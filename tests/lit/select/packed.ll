; op_sel swaps packed halves, and v_fma_mix extends an f16 source.
; RUN: irlower -mcpu=gfx1030 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: swapped:
; CHECK: v_pk_add_f16 v0, v0, v1 op_sel:[0,1] op_sel_hi:[1,0]
define amdgpu_ps <2 x half> @swapped(<2 x half> %a, <2 x half> %b) {
  %swapped = shufflevector <2 x half> %b, <2 x half> poison, <2 x i32> <i32 1, i32 0>
  %r = fadd <2 x half> %a, %swapped
  ret <2 x half> %r
}

; CHECK-LABEL: mixed:
; CHECK: v_fma_mix_f32 v0, v0, v1, v2 op_sel_hi:[1,0,0]
define amdgpu_ps float @mixed(half %a, float %b, float %c) {
  %wide = fpext half %a to float
  %r = call float @llvm.fma.f32(float %wide, float %b, float %c)
  ret float %r
}
