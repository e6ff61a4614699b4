; Two f16 results that form a pair are written straight into the halves of one register.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s
; RUN: irlower -mcpu=gfx1200 -verify-machineinstrs %s | FileCheck %s

; CHECK-DAG: v_interp_p2_f16_f32 [[PAIR:v[0-9]+]], v{{[0-9]+}}, v0, v1 wait_exp:
; CHECK-DAG: v_interp_p2_f16_f32 [[PAIR]], v{{[0-9]+}}, v0, v2 op_sel:[1,0,0,1] wait_exp:
; CHECK-NOT: v_
; CHECK: {{exp|export}} mrt0 [[PAIR]], off, off, off done
define amdgpu_ps void @pair(i32 inreg %prim, float %j, float %s, float %t) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
  %low = call half @llvm.amdgcn.interp.inreg.p2.f16(float %p, float %j, float %s, i1 false)
  %high = call half @llvm.amdgcn.interp.inreg.p2.f16(float %p, float %j, float %t, i1 true)
  %one = insertelement <2 x half> poison, half %low, i32 0
  %both = insertelement <2 x half> %one, half %high, i32 1
  %r = bitcast <2 x half> %both to float
  call void @llvm.amdgcn.exp.f32(i32 0, i32 1, float %r, float poison, float poison, float poison, i1 true, i1 true)
  ret void
}
