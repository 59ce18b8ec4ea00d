"""Random faults during real studies, and the checks that nothing came of them."""
