"""Machine IR: instructions on virtual or physical registers, their text form and verifier."""
