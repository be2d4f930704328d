"""Execute the notebooks, compare or publish their outputs, and render the site."""
