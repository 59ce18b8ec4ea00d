"""What an operator sees: `metrics`, and `logs` of the `traffic` and of the `journal`'s events."""
