"""Structured logs, on standard error."""

import logging
import sys

import structlog

_QUIET = {
    # It logs every URL, and a webhook's is a secret.
    "httpx": logging.WARNING,
    # They narrate each rebalance and each retry. What matters reaches us as a result.
    "faust": logging.CRITICAL,
    "mode": logging.CRITICAL,
    "aiokafka": logging.CRITICAL,
    "librdkafka": logging.CRITICAL,
}


def configure_logs(level: int = logging.INFO) -> None:
    """JSON lines, or plain ones on a terminal. A traceback never shows local variables."""
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    render: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        render = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(
        processors=[*stamps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=stamps)
    )
    logging.basicConfig(level=level, handlers=[handler], force=True)
    for name, floor in _QUIET.items():
        logging.getLogger(name).setLevel(floor if level > logging.DEBUG else logging.WARNING)
