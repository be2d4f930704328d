"""Checks an agency's cases for errors, leakage and suspect values."""
