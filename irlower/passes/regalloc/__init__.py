"""Register allocation: each temp gets one physical register for its entire live range."""
