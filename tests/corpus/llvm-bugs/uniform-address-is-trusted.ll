; With !amdgpu.uniform on an address that differs between lanes, the load becomes a scalar one.
; GPU: gfx1100
define amdgpu_ps float @main(ptr addrspace(4) inreg %table, i32 %index) {
  %masked = and i32 %index, 15
  %address = getelementptr float, ptr addrspace(4) %table, i32 %masked, !amdgpu.uniform !{}
  %result = load float, ptr addrspace(4) %address
  ret float %result
}
