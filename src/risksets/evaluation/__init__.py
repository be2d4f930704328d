"""Metrics, intervals, resampling, hypothesis tests and temporal validation."""
