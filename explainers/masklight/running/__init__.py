"""One image before one model, and the forward loop."""
