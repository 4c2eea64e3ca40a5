# Tests and their tools.
