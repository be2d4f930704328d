"""Reads any supported file as text, and parses that text into typed columns."""
