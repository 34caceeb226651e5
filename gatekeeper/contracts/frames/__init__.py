"""Holds actual data against a contract. Importing this loads pyarrow."""

from gatekeeper.contracts.frames.check import check_frame

__all__ = ["check_frame"]
