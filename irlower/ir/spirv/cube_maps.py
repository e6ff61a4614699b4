"""From a direction to the face coordinates, in [1, 2], that the texture unit takes for a cube."""

from typing import Final, final

from irlower.ir.module import Value
from irlower.ir.spirv.float_builder import FloatBuilder
from irlower.ir.types import F32

_MAX_CUBE_LAYER: Final = 1364.0  # an image has at most 8192 faces


@final
class CubeProjection:
    def __init__(self, floats: FloatBuilder, direction: list[Value]) -> None:
        x, y, z = [floats.convert(component, F32) for component in direction[:3]]
        self.floats = floats
        self.face, self.sc, self.tc, major_axis = [
            floats.builder.create_value("llvm.amdgcn.cube" + name, F32, [x, y, z]) for name in ("id", "sc", "tc", "ma")
        ]
        self.major_axis = major_axis  # twice the component with the largest magnitude
        self.scale = floats.apply_function("rcp", floats.create_abs(major_axis))

    def get_face_coordinates(self, center: float) -> list[Value]:
        offset = self.floats.get_constant(F32, center)
        return [self.floats.multiply_add(part, self.scale, offset) for part in (self.sc, self.tc)]

    def get_slice(self, layer: Value | None) -> Value:
        """The face, plus 8 for each layer of a cube array."""
        floats = self.floats
        if layer is None:
            return self.face
        bounded = floats.clamp(layer, 0.0, _MAX_CUBE_LAYER)  # so that the face is not lost
        return floats.multiply_add(bounded, floats.get_constant(F32, 8.0), self.face)

    def project_gradient(self, gradient: list[Value]) -> list[Value]:
        """The derivatives of sc / |ma| and tc / |ma|, by the quotient rule."""
        floats, builder = self.floats, self.floats.builder
        dx, dy, dz = gradient
        one = floats.get_constant(F32, 1.0)
        is_negative = floats.compare_constant("fcmp.olt", self.major_axis, 0.0)
        sign = builder.create_select(is_negative, floats.negate(one), one)
        is_x = floats.compare_constant("fcmp.olt", self.face, 2.0)
        is_z = floats.compare_constant("fcmp.oge", self.face, 4.0)

        def select_axis(on_x: Value, on_y: Value, on_z: Value) -> Value:
            return builder.create_select(is_x, on_x, builder.create_select(is_z, on_z, on_y))

        signed_dz = floats.multiply(dz, sign)
        d_sc = select_axis(floats.negate(signed_dz), dx, floats.multiply(dx, sign))
        d_tc = select_axis(floats.negate(dy), signed_dz, floats.negate(dy))
        d_major = floats.multiply(select_axis(dx, dy, dz), floats.scale(sign, 2.0))
        ratio = floats.negate(floats.multiply(d_major, self.scale))
        return [
            floats.multiply(floats.multiply_add(ratio, part, derivative), self.scale)
            for part, derivative in ((self.sc, d_sc), (self.tc, d_tc))
        ]
