"""The machine code layer: instructions as assembly text and as bytes."""
