"""From what users send to what the model sees, and back."""
