"""The exact search for counterfactuals of a regression forest."""
