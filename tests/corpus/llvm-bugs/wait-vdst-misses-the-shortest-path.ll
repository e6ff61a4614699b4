; A parameter load overwrites a register that a VALU has read, with a wait_vdst that was counted on a path that is not the shortest.
; GPU: gfx1100
target triple = "amdgcn-mesa-mesa3d"
define amdgpu_ps void @main(ptr addrspace(6) inreg noalias align 4 dereferenceable(18446744073709551615) %arg, i32 inreg %arg1, <2 x i32> %arg2, <2 x i32> %arg3, <2 x i32> %arg4, <3 x i32> %arg5, <2 x i32> %arg6, <2 x i32> %arg7, <2 x i32> %arg8, float %arg9, float %arg10, float %arg11, float %arg12, float %arg13, i32 %arg14, i32 %arg15, i32 %arg16, i32 %arg17) #0 {
main_body:
  %i58 = call float @llvm.amdgcn.lds.param.load(i32 2, i32 2, i32 %arg1) #4
  %i60 = call half @llvm.amdgcn.interp.inreg.p2.f16(float %i58, float 1.000000e+00, float 1.000000e+00, i1 false) #4
  switch i2 1, label %main_body.unreachabledefault [
    i2 0, label %endif1
    i2 1, label %if3
    i2 -2, label %if5
    i2 -1, label %if5
  ]
if3:
  br label %endif1
if5:
  br label %endif1
main_body.unreachabledefault:
  unreachable
endif1:
  %.in = phi half [ %i60, %main_body ], [ %i60, %if3 ], [ 0xH3C00, %if5 ]
  %i113 = call float @llvm.amdgcn.lds.param.load(i32 1, i32 1, i32 %arg1) #4
  %i114 = bitcast float %i113 to i32
  %i116 = bitcast i32 %i114 to float
  %i118 = bitcast float %i116 to i32
  %i119 = trunc i32 %i118 to i16
  %i121 = uitofp i16 %i119 to half
  %i134 = fmul half %i121, %.in
  %i140 = fpext half %i134 to float
  %i142 = call <2 x half> @llvm.amdgcn.cvt.pkrtz(float %i140, float 1.000000e+00) #4
  %i144 = bitcast <2 x half> %i142 to float
  call void @llvm.amdgcn.exp.f32(i32 0, i32 3, float 1.000000e+00, float %i144, float undef, float undef, i1 true, i1 true) #5
  ret void
}
declare float @llvm.amdgcn.lds.param.load(i32 immarg, i32 immarg, i32) #1
declare half @llvm.amdgcn.interp.inreg.p2.f16(float, float, float, i1 immarg) #1
declare <2 x half> @llvm.amdgcn.cvt.pkrtz(float, float) #2
declare void @llvm.amdgcn.exp.f32(i32 immarg, i32 immarg, float, float, float, float, i1 immarg, i1 immarg) #3
attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" "amdgpu-flat-work-group-size"="32,32" "denormal-fp-math"="ieee,ieee" "denormal-fp-math-f32"="preserve-sign,preserve-sign" "target-features"="+DumpCode" }
attributes #1 = { nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #2 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #3 = { nocallback nofree nosync nounwind willreturn memory(inaccessiblemem: write) }
attributes #4 = { nounwind memory(none) }
attributes #5 = { nounwind }
