"""The fixed-function hardware and the driver that `render` models around the shader."""
