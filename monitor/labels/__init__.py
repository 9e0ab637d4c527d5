"""Late labels: draws samples, imports their labels, and combines them with the estimates."""
