"""The SPIR-V reader: a Vulkan fragment shader becomes an `amdgpu_ps` function. See `reader.py`."""
