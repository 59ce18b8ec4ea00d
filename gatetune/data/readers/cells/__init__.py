"""What a column holds, and its cells as that: numbers, times, labels or lists."""
