"""One answer for a whole catalog."""
