"""An additive classifier with one curve or lookup table per predictor."""
