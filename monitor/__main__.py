"""Lets `python -m monitor` run the command."""

from monitor.cli import main

main()
