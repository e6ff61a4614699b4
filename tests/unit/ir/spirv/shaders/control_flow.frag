#version 460
// Model-written: loops, a switch, calls, early returns and discards.
layout(location = 0) in vec3 p;
layout(location = 0) out vec4 color;
float total = 0.0;

float search(inout vec2 range, float limit) {
    for (int i = 0; i < 3; i++) {
        total += range[i & 1];
        if (total > limit) return range.x;
        range *= 0.5;
    }
    return limit;
}

void main() {
    vec2 range = p.xy;
    if (p.x > 3.0 && search(range, p.z) < 0.0) discard;
    for (int i = 0; i < int(clamp(p.z * 4.0, 0.0, 5.0)); i++) {
        switch (i) {
            case 0: continue;
            case 2: total += 1.0;
            default: total += search(range, p.y);
        }
        if (total > 9.0) break;
        if (total < -9.0) discard;
    }
    color = vec4(range, total, 1.0);
}
