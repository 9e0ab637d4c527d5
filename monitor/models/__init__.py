"""Networks, their weights, and the bundle that stores them."""
