"""The analyst's commands: saved models, forecasts for new cases, and notices."""
