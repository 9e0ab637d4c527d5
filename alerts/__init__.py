"""Alert rules, their state machine, and delivery. Imports only storage."""
