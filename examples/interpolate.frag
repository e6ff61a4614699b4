#version 450
layout(location = 0) in float shade;
layout(location = 0) out vec2 color;
void main() { color = vec2(shade, 1.0 - shade); }
