; Bytes 1 and 7 hold wait_exp, op_sel, clamp and neg; 0xcd in byte 3 marks the format.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs -show-encoding %s | FileCheck %s

; CHECK: v_interp_p10_f16_f32 v0, v0, -v1, v2 clamp op_sel:[1,0,1,0] wait_exp:7
; CHECK-SAME: ; encoding: [0x00,0xaf,0x02,0xcd,0x00,0x03,0x0a,0x44]
define amdgpu_ps float @all_fields(float %p, float %i, float %p0) {
  %n = fneg float %i
  %v = call float @llvm.amdgcn.interp.inreg.p10.f16(float %p, float %n, float %p0, i1 true)
  %above = call float @llvm.maxnum.f32(float %v, float 0.0)
  %r = call float @llvm.minnum.f32(float %above, float 1.0)
  ret float %r
}
