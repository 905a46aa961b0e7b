"""The two roles and their formats: bytes in, bytes out."""
