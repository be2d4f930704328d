"""The paper's seven tables and three figures, and its published values."""
