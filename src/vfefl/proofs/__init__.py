"""Fiat-Shamir transcripts, the sigma engine and the matrix argument."""
