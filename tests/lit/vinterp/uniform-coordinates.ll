; VINTERP reads only VGPRs, so coordinates that arrive in SGPRs are moved first. Both of llc's
; selectors have a RUN line in LLVM's tests, and both lines work as they are.
; RUN: irlower -march=amdgcn -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s
; RUN: irlower -global-isel -march=amdgcn -mcpu=gfx1100 -verify-machineinstrs < %s | FileCheck %s

; CHECK-LABEL: shade:
; CHECK: ; %bb.0: ; %start
; CHECK-DAG: s_mov_b32 m0, s0
; CHECK-DAG: v_{{(dual_)?}}mov_b32{{(_e32)?}} [[I:v[0-9]+]], s1
; CHECK-DAG: v_{{(dual_)?}}mov_b32{{(_e32)?}} [[J:v[0-9]+]], s2
; CHECK-DAG: lds_param_load [[P:v[0-9]+]], attr5.z wait_vdst:15
; CHECK-DAG: v_interp_p10_f32 [[T:v[0-9]+]], [[P]], [[I]], [[P]] wait_exp:0
; CHECK: v_interp_p2_f32 [[R:v[0-9]+]], [[P]], [[J]], [[T]] wait_exp:7
; CHECK: exp mrt0 [[R]], off, off, off done
; CHECK-NEXT: s_endpgm
define amdgpu_ps void @shade(i32 inreg %prim, float inreg %i, float inreg %j) {
start:
  %p = call float @llvm.amdgcn.lds.param.load(i32 2, i32 5, i32 %prim)
  %t = call float @llvm.amdgcn.interp.inreg.p10(float %p, float %i, float %p)
  %r = call float @llvm.amdgcn.interp.inreg.p2(float %p, float %j, float %t)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 1, float %r, float poison, float poison, float poison, i1 true, i1 true)
  ret void
}
