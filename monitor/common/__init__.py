"""Small helpers that every layer may use: errors, logs, progress bars and escaping."""
