"""The forest, the additive model, conformal sets and counterfactuals, on arrays and frames."""
