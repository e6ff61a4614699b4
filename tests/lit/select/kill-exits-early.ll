; A wave with no pixel left exports nothing, with `done`, and ends.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK: s_cbranch_{{scc0|execz}} [[DEAD:.LBB0_[0-9]+]]
; CHECK: image_load
; CHECK: exp mrt0 v{{[0-9]+}}, off, off, off done
; CHECK-NEXT: s_endpgm
; CHECK-NEXT: [[DEAD]]:
; CHECK: exp mrt0 off, off, off, off done
; CHECK-NEXT: s_endpgm
define amdgpu_ps void @cut_out(<8 x i32> inreg %image, float %alpha, i32 %x) {
  %keep = fcmp ogt float %alpha, 0.5
  call void @llvm.amdgcn.kill(i1 %keep)
  %v = call float @llvm.amdgcn.image.load.1d.f32.i32(i32 1, i32 %x, <8 x i32> %image, i32 0, i32 0)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 1, float %v, float poison, float poison, float poison, i1 true, i1 true)
  ret void
}
