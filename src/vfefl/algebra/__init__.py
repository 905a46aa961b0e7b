"""The curve, the class group, the ring, exact matrix products and discrete logs."""
