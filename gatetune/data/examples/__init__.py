"""A table's rows as examples: their columns and classes, their splits, and a baseline for them."""
