"""Score against time on one core: gatetune, its parts, and the scripts that it is measured by."""
