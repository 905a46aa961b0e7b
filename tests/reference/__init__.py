"""A second, naive implementation of the member's side of docs/protocol.md, which can cheat.

It shares only the class group's arithmetic with the package, and that is checked against PARI.
"""
