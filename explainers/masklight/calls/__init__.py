"""What predict, explain and evaluate do."""
