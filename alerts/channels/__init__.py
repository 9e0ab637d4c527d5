"""The channels that notifications are sent through, with one file for each.

A new channel is a class that fits `Channel` in base.py, a table of `Settings` in
monitor/config/settings.py, and a line in monitor/config/alert_channels.py that opens it.
"""
