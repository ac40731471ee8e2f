"""Building models, and getting weights into and out of them."""
