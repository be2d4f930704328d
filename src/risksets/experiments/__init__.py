"""The analyses of the notebooks that go beyond the paper."""
