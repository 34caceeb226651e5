"""Lets `python -m gatekeeper` stand for the command."""

from gatekeeper.cli.main import main

main()
