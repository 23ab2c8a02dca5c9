"""The tests, with the dense reference and the generator of random programs that they share."""
