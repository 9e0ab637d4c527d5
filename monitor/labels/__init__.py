"""Late labels: measured accuracy, and its combination with the estimates."""
