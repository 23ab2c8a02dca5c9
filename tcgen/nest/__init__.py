"""The schedule of each stage, as a tree of loops: how each is walked, in what form it runs, and what threads share."""
