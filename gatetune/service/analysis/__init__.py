"""Views of a study that change nothing: of its trials as a whole, and of its model's mistakes."""
