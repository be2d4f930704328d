"""Displays and saves prose, tables and figures."""
