; Only the wait for the parameter folds into wait_exp. That for a load from memory stays an
; instruction. The pointer is typed, as in IR from before LLVM 15.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-DAG: global_load_b64 v{{\[}}[[I:[0-9]+]]:[[J:[0-9]+]]{{\]}}, v[0:1], off offset:8
; CHECK-DAG: lds_param_load [[P:v[0-9]+]], attr0.w
; CHECK: s_waitcnt vmcnt(0){{$}}
; CHECK: v_interp_p10_f32 [[T:v[0-9]+]], [[P]], v[[I]], [[P]] wait_exp:0
; CHECK: v_interp_p2_f32 v0, [[P]], v[[J]], [[T]] wait_exp:7
define amdgpu_ps float @fetched(i32 inreg %prim, float addrspace(1)* %weights) {
  %at.i = getelementptr float, float addrspace(1)* %weights, i32 2
  %at.j = getelementptr float, float addrspace(1)* %weights, i32 3
  %i = load float, float addrspace(1)* %at.i
  %j = load float, float addrspace(1)* %at.j
  %p = call float @llvm.amdgcn.lds.param.load(i32 3, i32 0, i32 %prim)
  %t = call float @llvm.amdgcn.interp.inreg.p10(float %p, float %i, float %p)
  %r = call float @llvm.amdgcn.interp.inreg.p2(float %p, float %j, float %t)
  ret float %r
}
