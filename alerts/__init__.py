"""Alert rules, their state machine, and delivery. Imports only storage.

An alert goes through rules/, transitions.py, message.py, delivery.py and channels/.
A new rule is a class in rules/, a key of `AlertSettings` in monitor/config/settings.py, and a
line in monitor/config/alert_rules.py that turns it on. Add its key to template.toml there.
For a new channel, see channels/.
"""
