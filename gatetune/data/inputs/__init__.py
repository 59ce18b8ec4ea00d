"""Texts, series and sets as the numbers that a network reads, in training and in prediction."""
