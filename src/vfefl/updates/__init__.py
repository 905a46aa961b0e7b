"""Named tensors to one vector and back, the integer encoding, and the rules."""
