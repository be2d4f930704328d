"""The COMPAS post: its data, surrogate forests, counterfactual searches and follow-up analyses."""
